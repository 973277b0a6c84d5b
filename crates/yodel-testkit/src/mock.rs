//! An HTTP server on loopback that answers as a test says, and keeps every request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub struct Mock {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// Such as `GET /user`, with no query.
    pub route: String,
    pub query: String,
    /// Their names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

pub struct Reply {
    status: u16,
    headers: String,
    body: Value,
}

impl Mock {
    pub fn start(mut answer: impl FnMut(&Call) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let calls = Arc::new(Mutex::new(Vec::new()));
        let kept = Arc::clone(&calls);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(call) = Call::read(&stream) else { continue };
                let Reply { status, headers, body } = answer(&call);
                kept.lock().unwrap().push(call);
                let body = if body.is_null() { String::new() } else { body.to_string() };
                let head = format!("{headers}connection: close\r\ncontent-length: {}", body.len());
                let _ = write!(stream, "HTTP/1.1 {status} -\r\n{head}\r\n\r\n{body}");
            }
        });
        Self { url, calls }
    }

    /// Those whose route starts with `start`.
    pub fn calls(&self, start: &str) -> Vec<Call> {
        let calls = self.calls.lock().unwrap();
        calls.iter().filter(|call| call.route.starts_with(start)).cloned().collect()
    }
}

impl Call {
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|l| !l.is_empty());
        let first = lines.next()?;
        let target = first.rsplit_once(' ')?.0;
        let (route, query) = target.split_once('?').unwrap_or((target, ""));
        let header =
            |line: String| line.split_once(": ").map(|(n, v)| (n.to_lowercase(), v.into()));
        let headers = lines.filter_map(header).collect();
        let mut call = Self { route: route.into(), query: query.into(), headers, body: "".into() };
        let length = call.header("content-length").parse().unwrap_or(0);
        reader.take(length).read_to_string(&mut call.body).ok()?;
        Some(call)
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Reply {
    pub fn new(status: u16, body: Value) -> Self {
        Self { status, headers: String::new(), body }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// The page of a list that a call asks for, two items long, with a link as forges give it.
    pub fn page(call: &Call, items: &[Value]) -> Self {
        let asked = call.query.split('&').find_map(|pair| pair.strip_prefix("page="));
        let page: usize = asked.map_or(1, |number| number.parse().unwrap());
        let reply = Self::new(200, items.chunks(2).nth(page - 1).unwrap_or_default().into());
        let next = format!("http://{}/list?per_page=2&page={}", call.header("host"), page + 1);
        if page * 2 < items.len() {
            reply.with("link", &format!("<{next}>; rel=\"next\""))
        } else {
            reply
        }
    }
}
