//! The commands for scripts and operators.

use serde_json::Value;

use crate::prelude::*;

pub async fn output(server: &Server, arguments: &[&str]) -> String {
    let mut command = server.cli(arguments);
    assert_eq!(command.exit_code().await, 0, "{arguments:?}");
    command.output()
}

#[tokio::test]
async fn a_script_acquires_extends_and_releases() {
    let (_redis, server) = single().await;
    let id = output(&server, &["acquire", "x", "--ttl", "10m"]).await;
    let mut rival = server.cli(&["acquire", "x"]);
    assert!(rival.exit_code().await == 75 && rival.log().contains("--wait"));
    let extended: Value =
        serde_json::from_str(&output(&server, &["extend", id.trim(), "--ttl", "1h", "--json"]).await)
            .unwrap();
    assert!(extended["expires_in_seconds"].as_f64().unwrap() > 3000.0);
    assert_eq!(output(&server, &["release", id.trim(), "--json"]).await, "{\"released\":true}\n");
    assert_eq!(server.cli(&["extend", id.trim()]).exit_code().await, 74);
    assert_eq!(server.cli(&["release", "made-up"]).exit_code().await, 64);
}

#[tokio::test]
async fn operators_see_holders_and_waiters_but_no_control_characters() {
    let (_redis, server) = single().await;
    let nasty = "evil\x1b[2J\u{9b}\n\u{202e}";
    let labels = [(nasty.to_string(), nasty.to_string())].into();
    let lease = server.take(AcquireRequest { owner: nasty.into(), labels, ..shared("x") }).await;
    server.take(shared("x")).await;
    let waiter = server.queue(AcquireRequest { owner: "patient".into(), ..request("x") }).await;
    let watch = server.cli(&["watch", "x"]);
    eventually("watch has printed", async || watch.output().contains("active")).await;

    let (table, json) =
        (output(&server, &["inspect", "x"]).await, output(&server, &["inspect", "x", "--json"]).await);
    assert!(table.contains(&lease.fencing_token.to_string()) && table.contains("patient"), "{table}");
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["holders"][0]["owner"], nasty);
    let mut refusal = server.cli(&["acquire", "x"]);
    refusal.exit().await;
    for text in [table, json, output(&server, &["list"]).await, watch.output(), refusal.log()] {
        assert!(text.contains("evil") && !text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{text:?}");
    }

    assert_eq!(server.cli(&["revoke", "x", "12345"]).exit_code().await, 1);
    for (arguments, advice) in
        [(&["revoke", "x"][..], "<NAME> <FENCING"), (&["revoke", "x", "--all"], "--force")]
    {
        let mut revoke = server.cli(arguments);
        revoke.exit().await;
        assert!(revoke.log().contains(advice), "{}", revoke.log());
    }
    assert_eq!(output(&server, &["revoke", "x", "--all", "--force"]).await.lines().count(), 2);
    granted(waiter).await;
    eventually("watch shows the successor", async || watch.output().contains("patient")).await;
}

#[tokio::test]
async fn a_closed_pipe_is_no_error() {
    let (_redis, server) = single().await;
    for arguments in [&["list", "--server", &server.address][..], &["completions", "zsh"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = tokio::process::Command::new(LOCKSIDE);
        let child =
            command.args(arguments).stdout(writer).stderr(std::process::Stdio::piped()).spawn().unwrap();
        let outcome = soon(child.wait_with_output()).await.unwrap();
        assert!(outcome.status.success() && outcome.stderr.is_empty(), "{outcome:?}");
    }
}

#[tokio::test]
async fn every_command_has_an_example_and_every_flag_of_serve_a_variable_and_a_mention() {
    let help = async |command: &str| {
        let mut process = Process::spawn(LOCKSIDE, [command, "--help"]);
        process.exit().await;
        process.output()
    };
    for command in
        "serve dev run acquire extend release inspect list watch revoke status top forget health token completions".split(' ')
    {
        assert!(help(command).await.contains("Example"), "{command}");
    }
    let serve = help("serve").await;
    for flag in serve.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next()) {
        assert!(serve.contains(&format!("LOCKSIDE_{}", flag.to_uppercase().replace('-', "_"))), "{flag}");
        assert!(include_str!("../../docs/configuration.md").contains(&format!("`--{flag}`")), "{flag}");
    }
}

#[tokio::test]
async fn a_script_can_check_that_its_lease_lasted_and_is_its_owner() {
    let (_redis, server) = single().await;
    let script = format!(
        "export LOCKSIDE_SERVER={}; lease=$({LOCKSIDE} acquire x | cat); {LOCKSIDE} acquire y --ttl 1m; echo pid $$ ready",
        server.address
    );
    let terminal = Terminal::run(&script);
    let pid = format!("(pid {})", terminal.shell.id().unwrap());
    terminal.shows("ready").await;
    assert_eq!(terminal.screen().matches("lasts only 1s").count(), 1);
    assert!(
        server.inspect("y").await.holders[0].owner.starts_with("bash on ")
            && server.inspect("y").await.holders[0].owner.ends_with(&pid)
    );

    let lease = server.take(request("z")).await;
    for status in [0, 74] {
        assert_eq!(server.cli(&["release", "--check", &lease.id]).exit_code().await, status);
    }
}

#[tokio::test]
async fn common_mistakes_are_recognised() {
    let (_redis, server) = single().await;
    let nowhere = format!("127.0.0.1:{}", free_port());
    for (arguments, expected) in [
        (&["inspect", "x", "--server", &nowhere][..], &*nowhere),
        (&["acquire", "x", "--server", &nowhere], &nowhere),
        (&["inspect", "x", "--server", &server.http], "metrics port"),
        (&["release", "backup"], "not a lock's name"),
        (&["list", "orders/*"], "no pattern"),
        (&["acquire", "x", "--ttl", "2d"], "to 1 day"),
    ] {
        let mut command = server.cli(arguments);
        command.exit().await;
        assert!(command.log().contains(expected), "{arguments:?}: {}", command.log());
    }
}
