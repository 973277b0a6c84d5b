//! A front that keeps every request, and stops a run at a chosen one.

use std::sync::{Arc, Mutex};

use super::Database;
use super::front::{self, Request};
use crate::{Running, wait_until};

pub struct Tap {
    url: String,
    state: Arc<Mutex<State>>,
}

/// What becomes of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passage {
    Through,
    /// It never reaches the engine, and gets no answer.
    Held,
    /// It runs, and its connection is cut before the answer.
    Unanswered,
}

type Rule = Box<dyn FnMut(&Request) -> Passage + Send>;

#[derive(Default)]
struct State {
    passed: Vec<Request>,
    rule: Option<Rule>,
    holds: bool,
}

impl Tap {
    pub fn on(database: &Database) -> Self {
        let (engine, state) = (database.port(), Arc::new(Mutex::new(State::default())));
        let shared = Arc::clone(&state);
        let port = front::serve(None, move |request: &Request| {
            let mut state = shared.lock().unwrap();
            let passage = state.rule.as_mut().map_or(Passage::Through, |rule| rule(request));
            if passage == Passage::Held {
                state.holds = true;
                drop(state);
                wait_until("the run is killed", || !shared.lock().unwrap().holds);
                return None;
            }
            state.passed.push(request.clone());
            drop(state);
            request.forward(engine).filter(|_| passage == Passage::Through)
        });
        Self { url: format!("http://default@127.0.0.1:{port}/{}", database.name()), state }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn decide(&self, rule: impl FnMut(&Request) -> Passage + Send + 'static) {
        self.state.lock().unwrap().rule = Some(Box::new(rule));
    }

    /// Kills a run once a request of its is held, and then lets everything through.
    /// False if the run ended first.
    pub fn kill_when_held(&self, mut run: Running) -> bool {
        wait_until("a request is held", || self.state.lock().unwrap().holds || run.has_ended());
        run.kill();
        let mut state = self.state.lock().unwrap();
        state.rule = None;
        std::mem::take(&mut state.holds)
    }

    /// The requests that reached the engine.
    pub fn passed(&self) -> Vec<Request> {
        self.state.lock().unwrap().passed.clone()
    }

    /// The statements of migrations among them.
    pub fn steps(&self) -> Vec<String> {
        self.passed().into_iter().filter(Request::is_step).map(|request| request.sql).collect()
    }
}
