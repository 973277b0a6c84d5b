//! A TCP relay in front of a test's own server. It counts what clients send, and can fall silent.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Clients wait for each answer, so one read of theirs is one message and one round trip.
pub struct Relay {
    pub port: u16,
    tally: Arc<Tally>,
}

struct Tally {
    messages: AtomicUsize,
    limit: AtomicUsize,
}

impl Tally {
    fn is_spent(&self) -> bool {
        self.messages.load(Ordering::SeqCst) >= self.limit.load(Ordering::SeqCst)
    }
}

impl Relay {
    /// Listens until the test process ends.
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let tally = Arc::new(Tally { messages: 0.into(), limit: usize::MAX.into() });
        let relay = Self { port: listener.local_addr().unwrap().port(), tally: tally.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)).unwrap();
                for (from, to, counts) in [(&client, &server, true), (&server, &client, false)] {
                    let [from, to] = [from, to].map(|stream| stream.try_clone().unwrap());
                    let tally = tally.clone();
                    thread::spawn(move || pass_on(from, to, &tally, counts));
                }
            }
        });
        relay
    }

    /// How many messages clients have sent.
    pub fn messages(&self) -> usize {
        self.tally.messages.load(Ordering::SeqCst)
    }

    /// The server gets this many messages in all. Its answer to the last never arrives.
    pub fn fall_silent_after(&self, messages: usize) {
        self.tally.limit.store(messages, Ordering::SeqCst);
    }

    pub fn is_silent(&self) -> bool {
        self.tally.is_spent()
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, tally: &Tally, counts: bool) {
    let mut buffer = vec![0; 1 << 20];
    let _ = to.set_nodelay(true);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if !tally.is_spent() {
            tally.messages.fetch_add(usize::from(counts), Ordering::SeqCst);
            let _ = to.write_all(&buffer[..length]);
        }
    }
    let _ = to.shutdown(Shutdown::Write);
}
