//! A bucket whose listing has keys that are legal in S3 and are no paths.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::{Run, Scratch};

/// Serves these keys to any listing of `audio/`, and has no objects. Returns the server's URL.
fn serve(keys: &[&str]) -> String {
    let entry = |key| {
        format!(
            "<Contents><Key>{key}</Key><Size>1</Size><LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
        )
    };
    let entries: String = keys.iter().map(entry).collect();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in server.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let listed = if request.contains("prefix=audio%2F ") { entries.as_str() } else { "" };
            let (status, body) = match request.contains("list-type") {
                true => (200, format!("<ListBucketResult>{listed}</ListBucketResult>")),
                false => (404, String::new()),
            };
            let length = body.len();
            let _ = write!(
                stream,
                "HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
            );
        }
    });
    url
}

#[test]
fn an_odd_key_hides_no_other_key_and_is_itself_a_row() {
    let keys =
        ["audio/a&amp;b.wav", "audio/logs//run.txt", "audio/x//c.wav", "audio/x/../d&#x9;.wav"];
    let scratch = Scratch::new();
    let mut command =
        scratch.command(&["sql", "s3://b/audio", "SELECT id FROM manifest", "--format", "csv"]);
    command.env_clear().envs([
        ("AWS_ENDPOINT_URL", serve(&keys).as_str()),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    let ids = Run::from(command.output().unwrap()).ok();
    assert_eq!(ids, "id\na&b.wav\nx/%2E%2E/d%09.wav\nx/%2F/c.wav\n");
}
