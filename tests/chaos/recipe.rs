//! The usual recipe, for the checker to catch: SET NX PX, a delete that compares first, and INCR
//! for a fencing token. Like most clients, it looks for another primary only after an error.

use std::{sync::Arc, time::Instant};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use redis::{RedisResult, aio::MultiplexedConnection};
use tokio::{task::JoinSet, time::sleep};

use crate::{
    checker::{Belief, History, Mode},
    support::{Deployment, GRACE, Host, Kind, ms},
    workload::{BUSY, Role, SLOW},
};

const TAKE: &str =
    "return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) and redis.call('INCR', KEYS[2])";
const GIVE_BACK: &str = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])";

pub fn start(deployment: &Deployment, hosts: &[Host], history: &Arc<History>, seed: u64) -> JoinSet<()> {
    let entrances: Vec<u16> = match deployment.kind {
        Kind::Endpoint => vec![deployment.endpoint.port],
        Kind::Sentinel => deployment.sentinels.iter().map(|node| node.gate.port).collect(),
        Kind::Cluster => deployment.nodes.iter().map(|node| node.gate.port).collect(),
    };
    let locks = BUSY[..2].iter().map(|name| (*name, Role::Busy)).chain(SLOW.map(|name| (name, Role::Slow)));
    let cast = locks.flat_map(|lock| hosts.iter().map(move |host| (lock, *host)));
    let actor = |(((lock, role), host), number)| {
        let random = StdRng::seed_from_u64(seed << 8 | number);
        Actor {
            lock,
            role,
            host,
            kind: deployment.kind,
            entrances: entrances.clone(),
            history: history.clone(),
            random,
        }
        .act()
    };
    cast.zip(0u64..).map(actor).collect()
}

struct Actor {
    lock: &'static str,
    role: Role,
    host: Host,
    kind: Kind,
    entrances: Vec<u16>,
    history: Arc<History>,
    random: StdRng,
}

impl Actor {
    async fn act(mut self) {
        let mut moved_to = None;
        while !self.history.is_stopped() {
            let error = self.use_primary(moved_to).await.err();
            moved_to = error.and_then(|error| error.redirect_node()?.0.rsplit(':').next()?.parse().ok());
            sleep(ms(50)).await;
        }
    }

    async fn connect(&self, port: u16) -> RedisResult<MultiplexedConnection> {
        let url = format!("redis://default:{}@127.0.0.1:{port}", self.host.password());
        redis::Client::open(url)?.get_multiplexed_async_connection().await
    }

    async fn use_primary(&mut self, moved_to: Option<u16>) -> RedisResult<()> {
        let entrance = *self.entrances.choose(&mut self.random).unwrap();
        let mut redis = self.connect(moved_to.unwrap_or(entrance)).await?;
        if self.kind == Kind::Sentinel {
            let (_, port): (String, u16) = redis::cmd("SENTINEL")
                .arg(&["GET-MASTER-ADDR-BY-NAME", "locks"])
                .query_async(&mut redis)
                .await?;
            redis = self.connect(port).await?;
        }
        while !self.history.is_stopped() {
            self.cycle(&mut redis).await?;
            sleep(ms(self.random.random_range(1..20))).await;
        }
        Ok(())
    }

    async fn cycle(&mut self, redis: &mut MultiplexedConnection) -> RedisResult<()> {
        let (lock, owner, asked) = (self.lock, self.random.random::<u64>(), Instant::now());
        let mut take = redis::cmd("EVAL");
        take.arg(TAKE)
            .arg(2)
            .arg(lock)
            .arg(format!("{{{lock}}}:token"))
            .arg(owner)
            .arg(GRACE.as_millis() as u64);
        let Some(token) = take.query_async(redis).await? else { return Ok(()) };

        let (from, read) = (Instant::now(), self.history.read_counter(lock, token));
        sleep(self.role.hold(&mut self.random).min(GRACE.mul_f64(0.8))).await;
        let until = Instant::now().min(asked + GRACE.mul_f64(0.99));
        self.history.believed(Belief { lock, mode: Mode::Exclusive, token, asked, from, until });
        read.into_iter().for_each(|value| self.history.write_counter(lock, token, value + 1));
        redis::cmd("EVAL").arg(GIVE_BACK).arg(1).arg(lock).arg(owner).exec_async(redis).await
    }
}
