//! Relations as boxes in columns, each to the right of those that it refers to.

use std::collections::HashMap;
use std::fmt::Write;

use html_escape::encode_safe as escape;
use yodel_core::Outline;

use super::html::anchor;
use super::short;

const WIDTH: usize = 210;
const GAP: usize = 70;
const ROW: usize = 17;
/// A column that grows past this goes on beside itself.
const TALLEST: usize = 1100;
const LONGEST_LABEL: usize = 29;

struct Node<'a> {
    relation: &'a Outline,
    /// Its keys and foreign keys. The page has the rest.
    rows: Vec<&'a str>,
    targets: Vec<usize>,
    x: usize,
    y: usize,
}

impl Node<'_> {
    fn height(&self) -> usize {
        ROW * (self.rows.len() + 1) + 10
    }

    fn y_of(&self, column: Option<&String>) -> usize {
        let row = self.rows.iter().position(|row| column.is_some_and(|column| column == row));
        self.y + row.map_or(12, |row| ROW * (row + 1) + 15)
    }
}

/// Nothing where no relation refers to another.
pub fn of(relations: &[&Outline]) -> Option<String> {
    let places: HashMap<_, _> = relations
        .iter()
        .enumerate()
        .map(|(place, relation)| (relation.object.name.as_str(), place))
        .collect();
    let node = |relation: &&'_ Outline| {
        let is_shown = |field: &&yodel_core::Field| {
            field.is_key || relation.links.iter().any(|link| link.columns.contains(&field.name))
        };
        let targets = relation
            .links
            .iter()
            .filter_map(|link| places.get(link.to.as_str()).copied())
            .collect();
        (
            relation
                .fields
                .iter()
                .filter(is_shown)
                .map(|field| field.name.clone())
                .collect::<Vec<_>>(),
            targets,
        )
    };
    let parts: Vec<_> = relations.iter().map(node).collect();
    let mut nodes: Vec<_> = (relations.iter().zip(&parts))
        .map(|(relation, (rows, targets)): (_, &(Vec<String>, Vec<usize>))| Node {
            relation,
            rows: rows.iter().map(String::as_str).collect(),
            targets: targets.clone(),
            x: 0,
            y: 0,
        })
        .collect();
    let mut is_linked = vec![false; nodes.len()];
    for (place, node) in nodes.iter().enumerate() {
        node.targets
            .iter()
            .for_each(|target| (is_linked[place], is_linked[*target]) = (true, true));
    }
    let (width, height) = arrange(&mut nodes, &is_linked)?;
    let mut svg = format!(
        "<svg width=\"{width}\" height=\"{height}\" role=\"img\" aria-label=\"Relationships\">"
    );
    // Lines first, so that boxes cover them.
    let mut boxes = String::new();
    for node in
        nodes.iter().zip(&is_linked).filter(|(_, is_linked)| **is_linked).map(|(node, _)| node)
    {
        let name = anchor(&node.relation.object);
        for (link, target) in node
            .relation
            .links
            .iter()
            .filter_map(|link| Some((link, &nodes[*places.get(link.to.as_str())?])))
        {
            let ((x1, y1), (x2, y2)) =
                ((node.x, node.y_of(link.columns.first())), (target.x + WIDTH, target.y_of(None)));
            let class = if link.columns.is_empty() { "reads" } else { "refers" };
            let title = format!("{} → {}", short(&node.relation.object.name), short(&link.to));
            let _ = write!(
                svg,
                "<path class=\"{class}\" d=\"M{x1} {y1}C{} {y1} {} {y2} {x2} {y2}l7 -4v8l-7 -4\"><title>{}</title></path>",
                x1 - GAP / 2,
                x2 + GAP / 2,
                escape(&title)
            );
        }
        let class = if node.relation.object.kind.ends_with("table") { "table" } else { "view" };
        let (x, y, title) = (node.x, node.y, short(&node.relation.object.name));
        let _ = write!(
            boxes,
            "<a href=\"#{name}\"><title>{}</title><rect class=\"{class}\" x=\"{x}\" y=\"{y}\" width=\"{WIDTH}\" height=\"{}\" rx=\"5\"/>",
            escape(title),
            node.height()
        );
        for (row, text) in [title].into_iter().chain(node.rows.iter().copied()).enumerate() {
            let label: String = text
                .chars()
                .take(LONGEST_LABEL)
                .chain((text.chars().count() > LONGEST_LABEL).then_some('…'))
                .collect();
            let _ = write!(
                boxes,
                "<text x=\"{}\" y=\"{}\"{}>{}</text>",
                x + 8,
                y + ROW * (row + 1) + usize::from(row > 0) * 2,
                if row == 0 { " class=\"name\"" } else { "" },
                escape(&label)
            );
        }
        boxes += "</a>";
    }
    Some(svg + &boxes + "</svg>")
}

/// Gives each linked node its place, and returns the size of the whole.
fn arrange(nodes: &mut [Node], is_linked: &[bool]) -> Option<(usize, usize)> {
    let mut depths = vec![None; nodes.len()];
    (0..nodes.len()).for_each(|place| _ = depth(nodes, place, &mut depths));
    let mut layers = vec![Vec::new(); depths.iter().flatten().max()? + 1];
    (0..nodes.len())
        .filter(|place| is_linked[*place])
        .for_each(|place| layers[depths[place].unwrap_or(0)].push(place));
    let (mut x, mut height) = (GAP / 2, 0);
    for layer in layers.iter_mut().filter(|layer| !layer.is_empty()) {
        // Each stands as near as it can to what it refers to.
        let wanted = |node: &Node| {
            node.targets.iter().map(|target| nodes[*target].y).sum::<usize>()
                / node.targets.len().max(1)
        };
        layer.sort_by_key(|place| wanted(&nodes[*place]));
        let mut y = 10;
        for place in layer {
            if y > TALLEST {
                (x, y) = (x + WIDTH + GAP, 10);
            }
            (nodes[*place].x, nodes[*place].y) = (x, y);
            y += nodes[*place].height() + 18;
            height = height.max(y);
        }
        x += WIDTH + GAP;
    }
    (height > 0).then_some((x, height))
}

/// One more than the deepest that it refers to. A circle is cut where it closes.
fn depth(nodes: &[Node], place: usize, depths: &mut [Option<usize>]) -> usize {
    if let Some(known) = depths[place] {
        return known;
    }
    depths[place] = Some(0);
    let below = nodes[place]
        .targets
        .iter()
        .filter(|target| **target != place)
        .map(|target| depth(nodes, *target, depths) + 1)
        .max();
    *depths[place].insert(below.unwrap_or(0))
}
