//! Redis as clouds and operators run it.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering::Relaxed},
};

use redis::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use crate::prelude::*;

/// A vendor's proxy. It shows no replication, and keeps connections open when it moves to another node.
struct Proxy {
    url: String,
    target: Arc<AtomicU16>,
    _task: AbortOnDropHandle<()>,
}

/// The bytes of one command.
async fn read_command(client: &mut BufReader<TcpStream>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let read_number = async |client: &mut BufReader<TcpStream>, bytes: &mut Vec<u8>| {
        let mut line = String::new();
        client.read_line(&mut line).await.ok()?;
        bytes.extend(line.as_bytes());
        line.get(1..)?.trim().parse::<usize>().ok()
    };
    for _ in 0..read_number(client, &mut bytes).await? {
        let mut word = vec![0; read_number(client, &mut bytes).await? + 2];
        client.read_exact(&mut word).await.ok()?;
        bytes.extend(word);
    }
    Some(bytes)
}

async fn carry(mut client: BufReader<TcpStream>, target: Arc<AtomicU16>) -> Option<()> {
    loop {
        let command = read_command(&mut client).await?;
        let has = |word: &[u8]| command[..command.len().min(24)].windows(word.len()).any(|part| part == word);
        if has(b"\nINFO\r") {
            client.write_all(b"$13\r\nrole:master\r\n\r\n").await.ok()?;
            continue;
        }
        let mut node = TcpStream::connect(("127.0.0.1", target.load(Relaxed))).await.ok()?;
        node.write_all(&command).await.ok()?;
        if has(b"SUBSCRIBE") {
            return tokio::io::copy_bidirectional(&mut client, &mut node).await.ok().map(drop);
        }
        let mut reply = Vec::new();
        while redis::parse_redis_value(&reply).is_err() {
            node.read_buf(&mut reply).await.ok().filter(|length| *length > 0)?;
        }
        client.write_all(&reply).await.ok()?;
    }
}

async fn proxy_to(redis: &Redis) -> Proxy {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, target) =
        (format!("redis://{}", listener.local_addr().unwrap()), Arc::new(AtomicU16::new(redis.port)));
    let current = target.clone();
    let task = tokio::spawn(async move {
        let mut clients = JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            clients.spawn(carry(BufReader::new(client), current.clone()));
        }
    });
    Proxy { url, target, _task: AbortOnDropHandle::new(task) }
}

#[tokio::test]
async fn a_functions_number_shows_a_failover_that_a_proxy_hides() {
    let primary = Redis::start(&[]).await;
    let replica = Redis::start(&[&format!("replicaof 127.0.0.1 {}", primary.port)]).await;
    let proxy = proxy_to(&primary).await;
    let mut refused = Server::spawn(&proxy.url, &[]);
    assert!(refused.exit_code().await == 1 && refused.log().contains("give --redis-single-primary"));

    let flags = ["--redis-single-primary"];
    if primary.query::<Value>("FUNCTION LIST").await.is_err() {
        let mut refused = Server::spawn(&proxy.url, &flags);
        return assert!(refused.exit_code().await == 1 && refused.log().contains("needs FCALL"));
    }
    let (mut holder, rival) =
        tokio::join!(Server::start(&proxy.url, &flags), Server::start(&proxy.url, &flags));
    let claimed = holder.take(request("x")).await;
    holder.release(&claimed).await;
    eventually("the replica has the shard", async || replica.fields().await > 0).await;
    replica.run("REPLICAOF NO ONE").await;
    holder.take(request("x")).await;
    holder.kill();
    proxy.target.store(replica.port, Relaxed);

    rival.logs("restarted, failed over").await;
    let refusal = rival.acquire(AcquireRequest { wait: span(6000), ..lasting("x", 1000) }).await;
    assert_eq!(reason(&refusal), "RECOVERING");
}

#[tokio::test]
async fn a_password_command_gives_the_login_or_says_why_not() {
    let redis = Redis::start(&["requirepass token"]).await;
    Server::start(&redis.url(), &["--redis-password-command", "printf 'token\\r\\n'"]).await.recovers().await;
    let failing =
        Server::spawn(&redis.url(), &["--redis-password-command", "echo not signed in >&2; exit 3"]);
    failing.logs("not signed in").await;
}

#[tokio::test]
async fn a_server_on_the_primarys_own_address_is_refused_beside_those_on_the_sentinels() {
    let deployment = Deployment::start(Kind::Sentinel).await;
    let [(server, _)] = deployment.servers().await;
    let newcomer = Server::spawn(&deployment.nodes[0].redis.url(), &[]);
    newcomer.logs("another kind of --redis URL").await;
    server.recovers().await;
    assert_eq!(reason(&newcomer.acquire(request("x")).await), "REDIS_DOWN");
}

#[tokio::test]
async fn a_sentinel_that_knows_no_others_is_no_majority() {
    let redis = Redis::start(&[]).await;
    let fresh = Redis::sentinel(&[&format!("sentinel monitor locks 127.0.0.1 {} 2", redis.port)]).await;
    let server = Server::spawn(&format!("redis+sentinel://127.0.0.1:{}/locks", fresh.port), &[]);
    server.logs("no majority").await;
    assert!(!server.is_ready().await);
}

#[tokio::test]
async fn a_cluster_of_one_primary_goes_on_without_its_only_replica() {
    let mut deployment = Deployment::small_cluster(1).await;
    let [(server, _)] = deployment.servers().await;
    deployment.nodes[1].kill();
    let beyond_a_vouch = Instant::now() + ms(4000);
    eventually("it still grants", async || {
        server.recovers().await;
        Instant::now() > beyond_a_vouch
    })
    .await;
}
