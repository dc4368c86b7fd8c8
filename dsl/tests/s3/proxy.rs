//! Stands between a client and the server, both on loopback. It notes requests, and spoils some.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

#[derive(Default)]
pub(crate) struct Proxy {
    heads: Mutex<Vec<String>>,
    /// So many of the next requests are told to slow down.
    pub(crate) refusals: AtomicUsize,
    /// So many of the next long answers are cut short.
    pub(crate) cuts: AtomicUsize,
    /// Requests with this in their heads are forbidden.
    pub(crate) forbidden: Mutex<Option<&'static str>>,
}

fn take_one(count: &AtomicUsize) -> bool {
    count.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok()
}

impl Proxy {
    pub(crate) fn start(server_port: u16) -> (Arc<Self>, u16) {
        let (proxy, listener) = (Arc::<Self>::default(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (own, port) = (Arc::clone(&proxy), listener.local_addr().unwrap().port());
        spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(("127.0.0.1", server_port)).unwrap();
                let (back, ends) =
                    (Arc::clone(&own), [&client, &server].map(|end| end.try_clone().unwrap()));
                let forth = Arc::clone(&own);
                spawn(move || forth.requests(client, server));
                spawn(move || back.answers(ends));
            }
        });
        (proxy, port)
    }

    /// How many requests have had `text` in their heads, since this was last asked.
    pub(crate) fn take_count(&self, text: &str) -> usize {
        self.heads.lock().unwrap().extract_if(.., |head| head.contains(text)).count()
    }

    fn requests(&self, mut client: TcpStream, mut server: TcpStream) -> std::io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        while let len @ 1.. = client.read(&mut buffer)? {
            let head = String::from_utf8_lossy(&buffer[..len.min(1000)]);
            if head.lines().next().is_some_and(|line| line.ends_with("HTTP/1.1")) {
                let is_forbidden =
                    self.forbidden.lock().unwrap().is_some_and(|text| head.contains(text));
                if is_forbidden || take_one(&self.refusals) {
                    let status = if is_forbidden { "403 Forbidden" } else { "503 Slow Down" };
                    client.write_all(
                        format!(
                            "HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
                        )
                        .as_bytes(),
                    )?;
                    return std::io::copy(&mut client, &mut std::io::sink()).map(drop);
                }
                self.heads.lock().unwrap().push(head.into_owned());
            }
            server.write_all(&buffer[..len])?;
        }
        server.shutdown(Shutdown::Both)
    }

    fn answers(&self, [mut client, mut server]: [TcpStream; 2]) -> std::io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        while let len @ 1.. = server.read(&mut buffer)? {
            if len > 10_000 && take_one(&self.cuts) {
                client.write_all(&buffer[..len / 2])?;
                break;
            }
            client.write_all(&buffer[..len])?;
        }
        client.shutdown(Shutdown::Both)
    }
}
