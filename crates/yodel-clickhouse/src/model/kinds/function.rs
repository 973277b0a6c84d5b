//! SQL functions. The server stores a call of one as its body.

use std::collections::BTreeMap;

use crate::model::{Clause, Object};
use crate::sql::{Cursor, Kind, Meaning, Parsed, Token, tokenize};

pub fn read(function: &mut Object, body: &mut Cursor) -> Parsed<()> {
    body.expect("AS")?;
    if !body.holds("->") && !body.at("lambda (") {
        return Err(body.expected("`(parameters) -> expression`"));
    }
    function.clauses.set(Clause::Lambda, body.take_rest().text());
    Ok(())
}

pub fn body(function: &Object) -> String {
    format!(" AS {}", function.get(Clause::Lambda).unwrap_or_default())
}

/// The parameters and the body of each function of a schema.
#[derive(Clone, Default, PartialEq)]
pub struct Functions(BTreeMap<String, (Vec<String>, String)>);

impl Functions {
    pub fn learn(&mut self, object: &Object) {
        let Some(lambda) = object.get(Clause::Lambda) else { return };
        let tokens = tokenize(lambda);
        let mut cursor = Cursor::new(lambda, &tokens);
        let parameters = cursor.take_until(|ahead| ahead.at("->"));
        let parameters = parameters.rest.iter().filter(|token| token.is_name()).map(Token::value);
        if cursor.eat("->") {
            self.0.insert(object.name.name.clone(), (parameters.collect(), cursor.text()));
        }
    }

    pub fn forget(&mut self, object: &Object) {
        if object.kind == Kind::Function {
            self.0.remove(&object.name.name);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn meaning(&self, text: &str) -> Meaning {
        Meaning::of(text, &|name| {
            self.0.get(name).map(|(parameters, body)| (&parameters[..], &**body))
        })
    }
}
