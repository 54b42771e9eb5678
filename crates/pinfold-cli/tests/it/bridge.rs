//! The bridge's socket for programs and files. The packages' own tests have the rest.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use pinfold_testkit::{World, as_each_user};
use serde_json::{Value, json};

use crate::rig::User;

#[test]
fn a_connection_without_the_token_runs_nothing() {
    as_each_user(|| {
        let world = World::new();
        let mut bridge = world.pinfold(&["bridge"]).spawn().unwrap();
        let mut input = bridge.stdin.take().unwrap();
        let mut answers = BufReader::new(bridge.stdout.take().unwrap()).lines();
        let mut ask = |request: Value| {
            writeln!(input, "{request}").unwrap();
            answers.next().unwrap().unwrap().parse::<Value>().unwrap()["result"].take()
        };
        ask(json!({ "id": 1, "method": "open", "options": {} }));
        let streams = ask(json!({ "id": 2, "method": "streams" }));
        let [address, token] = ["address", "token"].map(|it| streams[it].as_str().unwrap());

        let touch = |token: &str, name: &str| {
            let address = SocketAddr::from_abstract_name(&address[1..]).unwrap();
            let mut socket = UnixStream::connect_addr(&address).unwrap();
            let text = json!({ "method": "exec", "argv": ["touch", name], "env": {} }).to_string();
            let length = (text.len() as u32).to_be_bytes();
            let end = [1, 0, 0, 0, 0];
            let frames = [token.as_bytes(), &[0], &length, text.as_bytes(), &end];
            socket.write_all(&frames.concat()).unwrap();
            // A refusal resets the connection.
            let _ = socket.read_to_end(&mut Vec::new());
            world.workspace.join(name).exists()
        };
        assert!(!touch(&"0".repeat(token.len()), "refused"));
        assert!(touch(token, "served"));
        drop(input);
        bridge.wait().unwrap();
    });
}
