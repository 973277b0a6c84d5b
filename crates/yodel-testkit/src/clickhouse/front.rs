//! An HTTP server on loopback that stands between yodel and an engine.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::Issued;

#[derive(Clone, Debug)]
pub struct Request {
    pub parameters: Vec<(String, String)>,
    pub authorization: String,
    pub sql: String,
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    /// ClickHouse's own.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Request {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Whether it is a statement of a migration, and not one of yodel's own.
    pub fn is_step(&self) -> bool {
        self.parameter("query_id").is_some()
    }

    pub fn with_sql(&self, sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), ..self.clone() }
    }

    /// Sends it to the engine at a loopback port. `None` if that has gone.
    pub fn forward(&self, port: u16) -> Option<Response> {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let request = agent.build().new_agent().post(format!("http://127.0.0.1:{port}"));
        let request = request.header("Authorization", &self.authorization);
        let mut response = request.query_pairs(self.parameters.clone()).send(&self.sql).ok()?;
        let own =
            response.headers().iter().filter(|(name, _)| name.as_str().starts_with("x-clickhouse"));
        let headers = own.map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
        });
        let headers = headers.collect();
        let body = response.body_mut().with_config().limit(u64::MAX).read_to_string().ok()?;
        Some(Response { status: response.status().as_u16(), headers, body })
    }
}

impl Response {
    pub fn rows(body: impl Into<String>) -> Self {
        Self { status: 200, headers: Vec::new(), body: body.into() }
    }

    pub fn exception(code: u32, message: &str) -> Self {
        let headers = vec![("x-clickhouse-exception-code".to_owned(), code.to_string())];
        Self { status: 500, headers, body: format!("Code: {code}. DB::Exception: {message}") }
    }

    /// Zero for a success.
    pub fn code(&self) -> u32 {
        let header = self.headers.iter().find(|(name, _)| name == "x-clickhouse-exception-code");
        header.map_or(0, |(_, code)| code.parse().unwrap())
    }
}

/// Answers a request, or with `None` cuts its connection.
pub trait Handler: Fn(&Request) -> Option<Response> + Send + Sync + 'static {}

impl<F: Fn(&Request) -> Option<Response> + Send + Sync + 'static> Handler for F {}

/// Serves until the process ends, and returns the port.
pub fn serve(tls: Option<&Issued>, handler: impl Handler) -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let (tls, handler) = (tls.map(secured).map(Arc::new), Arc::new(handler));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (tls, handler) = (tls.clone(), Arc::clone(&handler));
            thread::spawn(move || match tls {
                Some(tls) => converse(
                    StreamOwned::new(ServerConnection::new(tls).unwrap(), stream),
                    &*handler,
                ),
                None => converse(stream, &*handler),
            });
        }
    });
    port
}

fn secured(issued: &Issued) -> ServerConfig {
    let certificate = CertificateDer::from_pem_slice(issued.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(issued.key.as_bytes()).unwrap();
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is what ureq links")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    config.with_single_cert(vec![certificate], key).unwrap()
}

fn converse(stream: impl Read + Write, handler: &impl Handler) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    while let Some(Response { status, headers, body }) = handler(&read_request(&mut stream)?) {
        let headers: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let length = body.len();
        let answer =
            format!("HTTP/1.1 {status} -\r\n{headers}content-length: {length}\r\n\r\n{body}");
        stream.get_mut().write_all(answer.as_bytes())?;
    }
    Ok(())
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(io::Error::other)?;
    let header = |name: &str| {
        let found = parsed.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        String::from_utf8_lossy(found.map_or(&[], |header| header.value)).into_owned()
    };
    let mut sql = String::new();
    stream.take(header("content-length").parse().unwrap_or(0)).read_to_string(&mut sql)?;
    let query = parsed.path.and_then(|path| path.split_once('?')).unwrap_or_default().1;
    let parameters = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    Ok(Request { parameters, authorization: header("authorization"), sql })
}
