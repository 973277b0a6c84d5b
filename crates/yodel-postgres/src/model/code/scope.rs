//! Follows the names in a query to the columns that they mean, as the server's parser does.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use serde_json::Value;

use super::{Code, canonical, items, tagged, words};
use crate::model::name::{PUBLIC, join};
use crate::model::{Catalog, Name};
use crate::sql::quote_ident;

#[derive(Debug, Default)]
pub struct Binding {
    /// What a query returns. `None` if a `*` stands for columns that the model does not know.
    pub outputs: Option<Vec<Output>>,
    pub uses: Vec<ColumnUse>,
    /// Each `*` with the list that it stands for today. The server never expands it again.
    pub stars: Vec<(Range<usize>, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub name: String,
    /// Equal for two outputs that are computed alike from the same columns, and so have one type.
    origin: u64,
    /// The relation's column that the name stands for.
    stored: Option<(Name, String)>,
}

#[derive(Debug)]
pub struct ColumnUse {
    pub relation: Name,
    pub column: String,
    /// `None` where the text calls it something else.
    pub range: Option<Range<usize>>,
    /// It gives an output its name.
    pub names_output: bool,
}

/// An item of a `FROM`, or a common table expression.
#[derive(Clone, Default)]
struct Source {
    alias: String,
    columns: Option<Vec<Output>>,
}

/// What one query's `FROM` offers: its items, and the list behind a bare `*`.
#[derive(Default)]
struct Level {
    sources: Vec<Source>,
    star: Option<Vec<(String, Output)>>,
}

pub(super) fn bind(code: &Code, catalog: &Catalog, table: Option<&Name>) -> Binding {
    let mut binder = Binder {
        code,
        catalog,
        levels: Vec::new(),
        named: Vec::new(),
        binding: Binding::default(),
    };
    if let Some(table) = table {
        let columns = binder.stored(table);
        let source = |alias: &str| Source { alias: alias.to_owned(), columns: columns.clone() };
        binder
            .levels
            .push(Level { sources: [&table.name, "new", "old"].map(source).into(), star: None });
    }
    match code.tree().get("SelectStmt") {
        Some(select) => binder.binding.outputs = binder.query(select),
        None => binder.expression(code.tree(), &mut DefaultHasher::new()),
    }
    binder.binding
}

struct Binder<'a> {
    code: &'a Code,
    catalog: &'a Catalog,
    levels: Vec<Level>,
    /// The common table expressions in reach.
    named: Vec<Source>,
    binding: Binding,
}

impl Binder<'_> {
    fn stored(&self, relation: &Name) -> Option<Vec<Output>> {
        let output = |name: String| Output {
            origin: hash(&(relation, &name)),
            stored: Some((relation.clone(), name.clone())),
            name,
        };
        Some(self.catalog.column_names(relation)?.into_iter().map(output).collect())
    }

    /// A `SELECT`, or a statement that changes rows.
    fn query(&mut self, query: &Value) -> Option<Vec<Output>> {
        let outer = self.named.len();
        for common in
            items(&query["withClause"]["ctes"]).iter().map(|node| &node["CommonTableExpr"])
        {
            let columns = tagged(&common["ctequery"]).and_then(|(_, inner)| self.query(inner));
            let is_extended = common.get("search_clause").or(common.get("cycle_clause")).is_some();
            let columns = renamed(columns.filter(|_| !is_extended), &common["aliascolnames"]);
            self.named.push(Source { alias: text(&common["ctename"]), columns });
        }
        let outputs = if query.get("larg").is_some() {
            let (left, right) = (self.query(&query["larg"]), self.query(&query["rarg"]));
            let others =
                right.into_iter().flatten().map(|output| output.origin).chain(std::iter::repeat(0));
            let merged = |(left, right): (Output, u64)| Output {
                origin: hash(&(left.origin, right)),
                ..left
            };
            left.map(|left| left.into_iter().zip(others).map(merged).collect())
        } else {
            self.simple_query(query)
        };
        self.named.truncate(outer);
        outputs
    }

    fn simple_query(&mut self, query: &Value) -> Option<Vec<Output>> {
        self.levels.push(Level::default());
        let mut star = Some(Vec::new());
        if let Some(target) = query.get("relation") {
            self.source("RangeVar", target);
            let written = items(&query["cols"]).iter().chain(items(&query["targetList"]));
            for column in written.map(|node| &node["ResTarget"]) {
                let range = self.code.parts_at(column, 1).pop();
                self.column(None, &text(&column["name"]), range, false);
            }
        }
        for (tag, item) in ["fromClause", "usingClause"]
            .iter()
            .flat_map(|clause| items(&query[clause]))
            .filter_map(tagged)
        {
            let columns = self.source(tag, item);
            star = star.zip(columns).map(|(before, columns)| [before, columns].concat());
        }
        self.levels.last_mut()?.star = star;
        let targets: Vec<_> = items(&query["targetList"])
            .iter()
            .map(|node| self.target(&node["ResTarget"]))
            .collect();
        let mut outputs =
            targets.into_iter().collect::<Option<Vec<_>>>().map(|lists| lists.concat());
        if let Some(row) = items(&query["valuesLists"]).first() {
            let origin = hash(&canonical::of(&query["valuesLists"]));
            let column = |index| Output { name: format!("column{index}"), origin, stored: None };
            outputs = Some((1..=items(&row["List"]["items"]).len()).map(column).collect());
        }
        for (clause, value) in query.as_object().into_iter().flatten() {
            if !["withClause", "fromClause", "usingClause", "targetList"].contains(&clause.as_str())
            {
                self.expression(value, &mut DefaultHasher::new());
            }
        }
        self.levels.pop();
        outputs.filter(|_| query.get("relation").is_none())
    }

    /// Brings an item of `FROM` into reach. Returns its columns, each with its qualifier.
    fn source(&mut self, tag: &str, item: &Value) -> Option<Vec<(String, Output)>> {
        let (name, columns) = match tag {
            "JoinExpr" if item.get("alias").is_none() => return self.joined(item),
            "JoinExpr" => (
                String::new(),
                self.joined(item).map(|all| all.into_iter().map(|(_, output)| output).collect()),
            ),
            "RangeTableSample" => return self.source("RangeVar", &item["relation"]["RangeVar"]),
            "RangeVar" => {
                let (name, schema) = (text(&item["relname"]), item["schemaname"].as_str());
                let common =
                    self.named.iter().rev().find(|common| schema.is_none() && common.alias == name);
                let columns = match common {
                    Some(common) => common.columns.clone(),
                    None => self.stored(&Name::new(schema.unwrap_or(PUBLIC), &name)),
                };
                (name, columns)
            }
            "RangeSubselect" => {
                let columns = self.query(&item["subquery"]["SelectStmt"]);
                let computed = |output| Output { stored: None, ..output };
                (String::new(), columns.map(|columns| columns.into_iter().map(computed).collect()))
            }
            _ => {
                let mut origin = DefaultHasher::new();
                self.expression(item, &mut origin);
                canonical::of(item).hash(&mut origin);
                let call = &item["functions"][0]["List"]["items"][0];
                let is_plain =
                    items(&item["functions"]).len() == 1 && item.get("ordinality").is_none();
                let names = self.returned(&call["FuncCall"]).filter(|_| is_plain);
                let output = |name: String| Output {
                    origin: hash(&(origin.finish(), &name)),
                    name,
                    stored: None,
                };
                (
                    implied_name(call).unwrap_or_default(),
                    names.map(|names| names.into_iter().map(output).collect()),
                )
            }
        };
        let alias = item["alias"]["aliasname"].as_str().map_or(name, str::to_owned);
        let columns = renamed(columns, &item["alias"]["colnames"]);
        self.levels
            .last_mut()?
            .sources
            .push(Source { alias: alias.clone(), columns: columns.clone() });
        Some(columns?.into_iter().map(|output| (alias.clone(), output)).collect())
    }

    /// The columns of a function of the schema that returns rows.
    fn returned(&self, call: &Value) -> Option<Vec<String>> {
        let parts = words(&call["funcname"]);
        let (name, schema) = parts.split_last()?;
        self.catalog.returned_columns(&Name::new(schema.last().unwrap_or(&PUBLIC), name))
    }

    fn joined(&mut self, join: &Value) -> Option<Vec<(String, Output)>> {
        let [left, right] = ["larg", "rarg"]
            .map(|side| tagged(&join[side]).and_then(|(tag, item)| self.source(tag, item)));
        self.expression(&join["quals"], &mut DefaultHasher::new());
        let (left, right) = (left?, right?);
        let mut shared = words(&join["usingClause"]);
        if join["isNatural"] == true {
            let names = left.iter().map(|(_, output)| output.name.as_str());
            shared.extend(names.filter(|name| right.iter().any(|(_, other)| other.name == *name)));
        }
        let both = || left.iter().chain(&right);
        let mut columns = Vec::new();
        for name in &shared {
            let sides: Vec<_> =
                both().map(|(_, output)| output).filter(|output| output.name == *name).collect();
            sides.iter().for_each(|side| self.used(side, None, false));
            columns.extend(sides.first().map(|first| (String::new(), (*first).clone())));
        }
        columns
            .extend(both().filter(|(_, output)| !shared.contains(&output.name.as_str())).cloned());
        Some(columns)
    }

    fn target(&mut self, target: &Value) -> Option<Vec<Output>> {
        let (value, mut origin) = (&target["val"], DefaultHasher::new());
        let is_star =
            |list: &Value| items(list).last().is_some_and(|last| last.get("A_Star").is_some());
        match value.get("ColumnRef") {
            Some(column) if is_star(&column["fields"]) => return self.star(column),
            Some(column) => self.reference(column, target.get("name").is_none(), &mut origin),
            None => {
                self.expression(value, &mut origin);
                canonical::of(value).hash(&mut origin);
            }
        }
        let name = target["name"].as_str().map(str::to_owned).or_else(|| implied_name(value));
        let output = Output {
            name: name.unwrap_or_else(|| "?column?".to_owned()),
            origin: origin.finish(),
            stored: None,
        };
        (!is_star(&value["A_Indirection"]["indirection"])).then(|| vec![output])
    }

    fn star(&mut self, star: &Value) -> Option<Vec<Output>> {
        let parts = words(&star["fields"]);
        let columns: Vec<_> = match parts.last() {
            Some(alias) => {
                let source = self.sources().find(|source| source.alias == *alias)?;
                source
                    .columns
                    .clone()?
                    .into_iter()
                    .map(|output| ((*alias).to_owned(), output))
                    .collect()
            }
            None => self.levels.last()?.star.clone()?,
        };
        let is_sole = parts.is_empty() && self.levels.last()?.sources.len() == 1;
        let mut written: Vec<_> = columns
            .iter()
            .map(|(alias, output)| {
                let name = quote_ident(&output.name);
                if is_sole || alias.is_empty() {
                    name.into_owned()
                } else {
                    format!("{}.{name}", quote_ident(alias))
                }
            })
            .collect();
        let (list, places) = (join(&written, ", "), self.code.parts_at(star, parts.len() + 1));
        written.sort();
        let is_ambiguous = written.is_empty() || written.windows(2).any(|pair| pair[0] == pair[1]);
        if let Some((first, last)) = places.first().zip(places.last())
            && !is_ambiguous
            && &self.code.text()[last.clone()] == "*"
        {
            self.binding.stars.push((first.start..last.end, list));
        }
        columns.iter().for_each(|(_, output)| self.used(output, None, false));
        let output = |(_, output): (String, Output)| Output {
            origin: hash(&output.origin),
            stored: None,
            ..output
        };
        Some(columns.into_iter().map(output).collect())
    }

    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.levels.iter().rev().flat_map(|level| &level.sources)
    }

    fn expression(&mut self, value: &Value, origin: &mut DefaultHasher) {
        items(value).iter().for_each(|item| self.expression(item, origin));
        for (tag, node) in value.as_object().into_iter().flatten() {
            match tag.as_str() {
                "ColumnRef" => self.reference(node, false, origin),
                "SelectStmt" | "InsertStmt" | "UpdateStmt" | "DeleteStmt" => {
                    self.query(node).iter().flatten().for_each(|output| output.origin.hash(origin));
                }
                _ => self.expression(node, origin),
            }
        }
    }

    fn reference(&mut self, column: &Value, names_output: bool, origin: &mut DefaultHasher) {
        let parts = words(&column["fields"]);
        let Some((name, qualifiers)) =
            parts.split_last().filter(|_| parts.len() == items(&column["fields"]).len())
        else {
            return;
        };
        let range = self.code.parts_at(column, parts.len()).pop();
        match self.column(qualifiers.last().copied(), name, range, names_output) {
            Some(found) => found.hash(origin),
            // It comes from a source whose columns are not known, which any change may retype.
            None => self.code.canonical().hash(origin),
        }
    }

    fn column(
        &mut self,
        alias: Option<&str>,
        name: &str,
        range: Option<Range<usize>>,
        names_output: bool,
    ) -> Option<u64> {
        let sources =
            self.sources().filter(|source| alias.is_none_or(|alias| source.alias == alias));
        let sources = sources.take(if alias.is_some() { 1 } else { usize::MAX });
        let found = sources
            .flat_map(|source| source.columns.iter().flatten())
            .find(|output| output.name == name)?
            .clone();
        self.used(&found, range, names_output);
        Some(found.origin)
    }

    fn used(&mut self, output: &Output, range: Option<Range<usize>>, names_output: bool) {
        if let Some((relation, column)) = output.stored.clone() {
            let range = range.filter(|_| column == output.name);
            self.binding.uses.push(ColumnUse { relation, column, range, names_output });
        }
    }
}

fn renamed(mut columns: Option<Vec<Output>>, names: &Value) -> Option<Vec<Output>> {
    for (output, name) in columns.iter_mut().flatten().zip(words(names)) {
        name.clone_into(&mut output.name);
    }
    columns
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The name of a column with no `AS`.
pub(super) fn implied_name(expression: &Value) -> Option<String> {
    own_name(expression).or_else(|| match tagged(expression)? {
        ("TypeCast", cast) => words(&cast["typeName"]["names"]).pop().map(str::to_owned),
        ("CaseExpr", _) => Some("case".to_owned()),
        ("CollateClause", collate) => implied_name(&collate["arg"]),
        _ => None,
    })
}

/// A name that survives a cast.
fn own_name(expression: &Value) -> Option<String> {
    let last = |list| words(list).pop().map(str::to_owned);
    let (tag, node) = tagged(expression)?;
    let word = match tag {
        "ColumnRef" => return last(&node["fields"]),
        "FuncCall" => return last(&node["funcname"]),
        "A_Indirection" => {
            return last(&node["indirection"]).or_else(|| implied_name(&node["arg"]));
        }
        "TypeCast" | "CollateClause" => return own_name(&node["arg"]),
        "CaseExpr" => return own_name(&node["defresult"]),
        "SubLink" if node["subLinkType"] == "EXPR_SUBLINK" => {
            let target = &node["subselect"]["SelectStmt"]["targetList"][0]["ResTarget"];
            return target["name"]
                .as_str()
                .map(str::to_owned)
                .or_else(|| implied_name(&target["val"]));
        }
        "SubLink" if node["subLinkType"] == "EXISTS_SUBLINK" => "exists",
        "SubLink" if node["subLinkType"] == "ARRAY_SUBLINK" => "array",
        "A_Expr" if node["kind"] == "AEXPR_NULLIF" => "nullif",
        "A_ArrayExpr" => "array",
        "RowExpr" => "row",
        "CoalesceExpr" => "coalesce",
        "GroupingFunc" => "grouping",
        "XmlSerialize" => "xmlserialize",
        "JsonObjectConstructor" => "json_object",
        "JsonArrayConstructor" | "JsonArrayQueryConstructor" => "json_array",
        "JsonObjectAgg" => "json_objectagg",
        "JsonArrayAgg" => "json_arrayagg",
        "MinMaxExpr" | "XmlExpr" => node["op"].as_str()?.strip_prefix("IS_")?,
        "JsonFuncExpr" => node["op"].as_str()?.strip_suffix("_OP")?,
        "SQLValueFunction" => node["op"].as_str()?.strip_prefix("SVFOP_")?.trim_end_matches("_N"),
        _ => return None,
    };
    Some(word.to_lowercase())
}
