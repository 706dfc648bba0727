//! A TCP proxy that stands in for a slow or failing network.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// Forwards a port of its own to a port on loopback, until it is dropped.
#[derive(Debug)]
pub struct Proxy {
    port: u16,
    state: Arc<State>,
}

#[derive(Debug, Default)]
struct State {
    one_way_micros: AtomicU64,
    frozen: AtomicBool,
    closed: AtomicBool,
    connections: AtomicU64,
    round_trips: AtomicU64,
    bytes: AtomicU64,
    open: Mutex<Vec<Weak<Link>>>,
}

#[derive(Debug)]
struct Link {
    client: TcpStream,
    server: TcpStream,
    /// Whether the client was the last to speak.
    asking: AtomicBool,
}

impl Proxy {
    pub fn start(target_port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let proxy = Self {
            port: listener.local_addr()?.port(),
            state: Arc::default(),
        };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if state.closed.load(SeqCst) {
                    break;
                }
                // A server that is down shows to the client as a closed connection.
                _ = serve(&state, client, target_port);
            }
        });
        Ok(proxy)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Adds this much to each round trip, without limiting the bandwidth.
    pub fn set_round_trip(&self, time: Duration) {
        let one_way = time.as_micros() as u64 / 2;
        self.state.one_way_micros.store(one_way, SeqCst);
    }

    /// Holds back all traffic, leaving the connections open.
    pub fn freeze(&self) {
        self.state.frozen.store(true, SeqCst);
    }

    pub fn thaw(&self) {
        self.state.frozen.store(false, SeqCst);
    }

    /// Closes every open connection. New ones are still accepted.
    pub fn cut(&self) {
        let open = self.state.open.lock().expect("no panic holds the lock");
        for link in open.iter().filter_map(Weak::upgrade) {
            _ = link.client.shutdown(Shutdown::Both);
            _ = link.server.shutdown(Shutdown::Both);
        }
    }

    /// How many connections have been made.
    pub fn connections(&self) -> u64 {
        self.state.connections.load(SeqCst)
    }

    /// How often the server has answered something that a client said, over all connections.
    pub fn round_trips(&self) -> u64 {
        self.state.round_trips.load(SeqCst)
    }

    /// The traffic so far, both ways.
    pub fn bytes(&self) -> u64 {
        self.state.bytes.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.closed.store(true, SeqCst);
        self.cut();
        self.thaw();
        // Wakes the thread that accepts.
        _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn serve(state: &Arc<State>, client: TcpStream, target_port: u16) -> io::Result<()> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, target_port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let link = Arc::new(Link {
        client,
        server,
        asking: AtomicBool::new(false),
    });
    state.connections.fetch_add(1, SeqCst);
    let mut open = state.open.lock().expect("no panic holds the lock");
    open.push(Arc::downgrade(&link));
    for from_client in [true, false] {
        let (state, link) = (state.clone(), link.clone());
        thread::spawn(move || forward(&state, &link, from_client));
    }
    Ok(())
}

/// Carries one direction. Reading runs ahead of writing, as packets do on a long cable.
fn forward(state: &State, link: &Link, from_client: bool) {
    let (mut from, mut to) = match from_client {
        true => (&link.client, &link.server),
        false => (&link.server, &link.client),
    };
    let (send, in_flight) = mpsc::sync_channel::<(Instant, Vec<u8>)>(256);
    let wait_for_thaw = || {
        while state.frozen.load(SeqCst) {
            thread::sleep(Duration::from_millis(5));
        }
    };
    thread::scope(|scope| {
        scope.spawn(move || {
            for (due, chunk) in in_flight {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                wait_for_thaw();
                if to.write_all(&chunk).is_err() {
                    break;
                }
            }
            wait_for_thaw();
            _ = to.shutdown(Shutdown::Both);
        });
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if link.asking.swap(from_client, SeqCst) && !from_client {
                state.round_trips.fetch_add(1, SeqCst);
            }
            state.bytes.fetch_add(length as u64, SeqCst);
            let due = Instant::now() + Duration::from_micros(state.one_way_micros.load(SeqCst));
            if send.send((due, buffer[..length].to_vec())).is_err() {
                break;
            }
        }
        drop(send);
    });
}
