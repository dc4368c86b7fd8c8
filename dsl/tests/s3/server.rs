//! An S3 server on loopback, from rclone. Its clients have static keys, so they ask no other address.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use sortless::ContextBuilder;
use tempfile::TempDir;

pub(crate) struct Server {
    process: Child,
    pub(crate) port: u16,
    /// The bucket `bucket` is a directory in it. The server does not see files that are put there once it has listed it.
    pub(crate) root: TempDir,
}

impl Server {
    pub(crate) fn start() -> Self {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("bucket")).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut process = Command::new("rclone")
            .args("serve s3 --config /dev/null --auth-key testkey,testsecret --addr".split(' '))
            .arg(address.to_string())
            .arg(root.path())
            .stderr(Stdio::null())
            .spawn()
            .expect("rclone is on PATH");
        while TcpStream::connect(address).is_err() {
            assert!(process.try_wait().unwrap().is_none(), "rclone has ended");
            std::thread::sleep(Duration::from_millis(20));
        }
        Self { process, port: address.port(), root }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

pub(crate) fn with_s3(builder: ContextBuilder, port: u16) -> ContextBuilder {
    let endpoint = format!("http://127.0.0.1:{port}");
    builder
        .s3_option("endpoint", endpoint)
        .s3_option("allow_http", "true")
        .s3_option("access_key_id", "testkey")
        .s3_option("secret_access_key", "testsecret")
}
