//! Logging in to Redis, and what the server says when it cannot.

use lockside::redis::ACL_RULES;

use crate::prelude::*;

async fn complaint(url: &str, flags: &[&str]) -> String {
    let mut server = Server::spawn(url, flags);
    assert_eq!(server.exit_code().await, 1);
    assert!(!server.log().contains("hunter2"), "{}", server.log());
    server.log()
}

/// Uses every Redis command that the server has.
async fn exercise(a: &Server, b: &Server) {
    let lease = a.take(request("x")).await;
    let (stream, waiter) = (a.keep_alive(&lease).await, a.queue(request("x")).await);
    assert_eq!(crate::operator::list_all(b, "", 10).await.len(), 1);
    assert!(b.revoke(&lease, true).await);
    assert_eq!(ending(stream).await, "LEASE_LOST");
    granted(waiter).await;
}

#[tokio::test]
async fn the_documented_acl_line_is_enough_with_a_password_file_and_a_database() {
    assert!(include_str!("../../docs/redis.md").contains(&format!(">PASSWORD resetchannels {ACL_RULES}")));
    let redis = Redis::start(&[]).await;
    redis.run(&format!("ACL SETUSER locks on >hunter2 resetchannels {ACL_RULES}")).await;
    let file = redis.path("password");
    std::fs::write(&file, "hunter2\n").unwrap();
    let (url, flags) = (
        format!("redis://locks@127.0.0.1:{}/3", redis.port),
        ["--redis-password-file", file.to_str().unwrap()],
    );
    let (a, b) = tokio::join!(Server::start(&url, &flags), Server::start(&url, &flags));
    exercise(&a, &b).await;
    assert!(redis.says("INFO keyspace", "db3:keys=1").await);

    std::fs::write(&file, "rotated").unwrap();
    redis.run("ACL SETUSER locks >rotated <hunter2").await;
    redis.run("CLIENT KILL USER locks").await;
    a.recovers().await;
    let denials: Vec<Vec<redis::Value>> = redis.query("ACL LOG").await.unwrap();
    assert!(
        denials.iter().all(|denial| ["auth", "fcall"].iter().any(|it| format!("{denial:?}").contains(it))),
        "{denials:?}"
    );
}

#[tokio::test]
async fn the_acl_line_is_enough_on_a_cluster() {
    let deployment = Deployment::with_timeout(Kind::Cluster, ms(15_000)).await;
    for node in &deployment.nodes {
        node.redis.run(&format!("ACL SETUSER locks on >hunter2 resetchannels {ACL_RULES}")).await;
    }
    let [first, second] =
        [0, 4].map(|i| format!("redis://locks:hunter2@127.0.0.1:{}", deployment.nodes[i].gate.port));
    let (a, b) = tokio::join!(Server::start(&first, &[]), Server::start(&second, &[]));
    exercise(&a, &b).await;

    for node in &deployment.nodes {
        node.redis.run("ACL SETUSER locks -asking").await;
    }
    assert!(complaint(&first, &[]).await.contains("forbids ASKING"));
}

#[tokio::test]
async fn each_forbidden_command_is_named_with_the_fix() {
    let redis = Redis::start(&[]).await;
    for command in ["info", "evalsha", "time", "hset", "hscan", "publish", "subscribe"] {
        redis.run(&format!("ACL SETUSER locks reset on >hunter2 resetchannels {ACL_RULES} -{command}")).await;
        let log = complaint(&format!("redis://locks:hunter2@127.0.0.1:{}", redis.port), &[]).await;
        assert!(
            log.contains(&format!("forbids {}", command.to_uppercase())) && log.contains(ACL_RULES),
            "{log}"
        );
    }
}

#[tokio::test]
async fn a_wrong_password_database_or_node_is_named() {
    let (guarded, replica) = (Redis::start(&["requirepass right"]).await, Redis::start(&[]).await);
    replica.run(&format!("REPLICAOF 127.0.0.1 {}", free_port())).await;
    let sentinel = Redis::sentinel(&[]).await;
    for (url, expected) in [
        (format!("redis://:hunter2@127.0.0.1:{}", guarded.port), "password"),
        (guarded.url(), "password"),
        (format!("redis://:right@127.0.0.1:{}/99", guarded.port), "no such database"),
        (sentinel.url(), "is a Sentinel"),
        (format!("redis+sentinel://127.0.0.1:{}/nobody", sentinel.port), "no primary of that name"),
        (format!("{},127.0.0.1:{}", replica.url(), free_port()), "not in Cluster mode"),
        ("redis://:hunter2/x@127.0.0.1".into(), "--redis is not valid"),
    ] {
        let log = complaint(&url, &[]).await;
        assert!(log.contains(expected), "{url}: {log}");
    }
}

#[tokio::test]
async fn sentinels_have_credentials_of_their_own() {
    let redis = Redis::start(&["requirepass data-password"]).await;
    let sentinel = Redis::sentinel(&[
        "user default off",
        "user watcher on >hunter2 -@all +sentinel|myid +sentinel|master +sentinel|sentinels +sentinel|get-master-addr-by-name",
        &format!("sentinel monitor locks 127.0.0.1 {} 1", redis.port),
        "sentinel auth-pass locks data-password",
    ])
    .await;
    let url = format!("redis+sentinel://:data-password@127.0.0.1:{}/locks/2", sentinel.port);
    assert!(complaint(&url, &[]).await.contains("refused the login"));
    Server::start(&url, &["--sentinel-user", "watcher", "--sentinel-password", "hunter2"])
        .await
        .recovers()
        .await;
}

#[tokio::test]
async fn tls_with_a_given_ca_or_the_systems_and_a_client_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let (authority, ca) = (Authority::new(folder.path()), folder.path().join("ca.pem").display().to_string());
    let ((cert, key), port) = (authority.issue(folder.path(), "both"), free_port());
    let settings =
        format!("tls-port {port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {ca}");
    let (_redis, url) = (Redis::start(&[&settings]).await, format!("rediss://127.0.0.1:{port}"));
    let identity = ["--redis-cert", &cert, "--redis-key", &key];

    let other = tempfile::tempdir().unwrap();
    Authority::new(other.path());
    let wrong_ca = format!("--redis-ca={}/ca.pem", other.path().display());
    assert!(complaint(&url, &[&identity[..], &[&wrong_ca]].concat()).await.contains("--redis-ca"));
    let given = Server::spawn(&url, &[&identity[..], &["--redis-ca", &ca]].concat());
    let mut system = Server::spawn(&url, &identity);
    system.command().env("SSL_CERT_FILE", &ca);
    system.start();
    tokio::join!(given.ready(), system.ready());
    exercise(&given, &system).await;
}

#[tokio::test]
async fn the_first_key_exchange_on_offer_is_cheap_for_redis() {
    use tokio::io::AsyncReadExt;
    let (folder, listener) =
        (tempfile::tempdir().unwrap(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    Authority::new(folder.path());
    let ca = format!("--redis-ca={}/ca.pem", folder.path().display());
    let _server = Server::spawn(&format!("rediss://{}", listener.local_addr().unwrap()), &[&ca]);
    let (mut stream, mut header) = (soon(listener.accept()).await.unwrap().0, [0; 5]);
    stream.read_exact(&mut header).await.unwrap();
    let mut hello = vec![0; u16::from_be_bytes([header[3], header[4]]).into()];
    stream.read_exact(&mut hello).await.unwrap();
    // The extension key_share, with one share of 32 bytes for X25519.
    let x25519 = [0, 51, 0, 38, 0, 36, 0, 29, 0, 32];
    assert!(hello.windows(x25519.len()).any(|bytes| bytes == x25519));
}

#[tokio::test]
async fn a_unix_socket_and_ipv6_reach_the_same_locks_but_another_namespace_does_not() {
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    let redis = Redis::start(&["unixsocket redis.sock", "bind 127.0.0.1 -::1"]).await;
    let unix = format!("redis+unix://{}", redis.path("redis.sock").display());
    let tcp = if has_ipv6 { format!("redis://[::1]:{}", redis.port) } else { redis.url() };
    let (a, b, apart) = tokio::join!(
        Server::start(&unix, &[]),
        Server::start(&tcp, &[]),
        Server::start(&tcp, &["--namespace", "apart"])
    );
    exercise(&a, &b).await;
    let lease = apart.acquire(request("x")).await.unwrap();
    assert_eq!(reason(&a.extend(&lease, None).await), "BAD_REQUEST");
}
