//! The receiving end of a webhook.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::Value;

pub struct Webhook {
    pub url: String,
    posts: Receiver<(String, Value)>,
}

impl Webhook {
    /// It fails its first `failures` requests.
    pub fn open(failures: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, posts) = mpsc::channel();
        std::thread::spawn(move || {
            for (number, stream) in listener.incoming().enumerate() {
                let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
                while stream.read_line(&mut head).unwrap() > 2 {}
                let length = head
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: "));
                let mut body = vec![0; length.unwrap().parse().unwrap()];
                stream.read_exact(&mut body).unwrap();
                let status = if number < failures { 503 } else { 200 };
                write!(
                    stream.get_mut(),
                    "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n"
                )
                .unwrap();
                _ = sender.send((head, serde_json::from_slice(&body).unwrap()));
            }
        });
        Self { url, posts }
    }

    /// The head and the body of the next post.
    pub fn next(&self) -> (String, Value) {
        self.posts.recv_timeout(Duration::from_secs(60)).unwrap()
    }
}
