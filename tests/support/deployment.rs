//! Redis in each topology, with all traffic between its hosts on a [`Network`].

use std::time::Duration;

use super::{Gate, Host, Network, Redis, Server, eventually, port_with_bus, query, until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A primary and a replica behind one address.
    Endpoint,
    /// A primary, two replicas and three Sentinels.
    Sentinel,
    /// Three primaries with a replica each.
    Cluster,
}

pub struct Node {
    pub redis: Redis,
    pub host: Host,
    pub gate: Gate,
    bus: Option<Gate>,
}

impl Node {
    /// As when its process dies on a host that lives: its address refuses connections too.
    pub fn kill(&mut self) {
        self.redis.kill();
        self.gate.close();
        self.bus.iter().for_each(Gate::close);
    }
}

pub struct Deployment {
    pub kind: Kind,
    pub network: Network,
    pub nodes: Vec<Node>,
    pub sentinels: Vec<Node>,
    pub endpoint: Gate,
}

impl Deployment {
    pub async fn start(kind: Kind) -> Self {
        Self::with_timeout(kind, Duration::from_secs(1)).await
    }

    /// `timeout` is how long a node must be silent to count as failed.
    pub async fn with_timeout(kind: Kind, timeout: Duration) -> Self {
        let mut deployment = Self::empty(kind).await;
        match kind {
            Kind::Endpoint => deployment.replicate(1).await,
            Kind::Sentinel => {
                deployment.replicate(2).await;
                deployment.add_sentinels(timeout).await;
            }
            Kind::Cluster => deployment.form_cluster(3, 3, timeout).await,
        }
        deployment
    }

    /// One primary, whose replicas never fail over by themselves.
    pub async fn small_cluster(replicas: usize) -> Self {
        let mut deployment = Self::empty(Kind::Cluster).await;
        deployment.form_cluster(1, replicas, Duration::from_secs(15)).await;
        deployment
    }

    async fn empty(kind: Kind) -> Self {
        let network = Network::default();
        let endpoint = network.gate(network.host(), 0).await;
        Self { kind, network, nodes: Vec::new(), sentinels: Vec::new(), endpoint }
    }

    async fn add_node(&mut self, cluster_timeout: Option<Duration>) {
        let host = self.network.host();
        let (gate, mut bus) = (self.network.gate(host, 0).await, None);
        let mut settings = format!(
            "masteruser default\nmasterauth {}\nreplica-announce-port {}\n",
            host.password(),
            gate.port
        );
        if let Some(timeout) = cluster_timeout {
            let port = port_with_bus();
            let bus = bus.insert(self.network.gate(host, port + 10_000).await);
            settings += &format!(
                "port {port}\ncluster-enabled yes\ncluster-node-timeout {}\ncluster-announce-ip 127.0.0.1\n\
                 cluster-announce-port {}\ncluster-announce-bus-port {}\ncluster-require-full-coverage no\n\
                 cluster-replica-validity-factor 0\ncluster-allow-replica-migration no",
                timeout.as_millis(),
                gate.port,
                bus.port,
            );
        }
        let redis = Redis::start(&settings.lines().collect::<Vec<_>>()).await;
        gate.point_at(redis.port);
        if let Ok(id) = redis.query("CLUSTER MYID").await {
            self.network.also_signs(host, id);
        }
        self.nodes.push(Node { redis, host, gate, bus });
    }

    async fn replicate(&mut self, replicas: usize) {
        for _ in 0..=replicas {
            self.add_node(None).await;
        }
        self.endpoint.point_at(self.nodes[0].redis.port);
        for replica in 1..=replicas {
            self.follow(replica, 0).await;
        }
        self.synced(replicas).await;
    }

    pub async fn follow(&self, replica: usize, primary: usize) {
        self.nodes[replica]
            .redis
            .run(&format!("REPLICAOF 127.0.0.1 {}", self.nodes[primary].gate.port))
            .await;
        self.nodes[replica].redis.run("CONFIG REWRITE").await;
    }

    pub async fn synced(&self, replicas: usize) {
        let count = async || {
            let mut count = 0;
            for node in &self.nodes {
                count += usize::from(node.redis.says("INFO replication", "master_link_status:up").await);
            }
            count == replicas
        };
        eventually("the replicas are in step", count).await;
    }

    async fn add_sentinels(&mut self, timeout: Duration) {
        for _ in 0..3 {
            let host = self.network.host();
            let (gate, password) = (self.network.gate(host, 0).await, host.password());
            let settings = format!(
                "sentinel announce-ip 127.0.0.1\nsentinel announce-port {}\nsentinel monitor locks 127.0.0.1 {} 2\n\
                 sentinel down-after-milliseconds locks {}\nsentinel failover-timeout locks {}\n\
                 sentinel auth-user locks default\nsentinel auth-pass locks {password}\n\
                 sentinel sentinel-user default\nsentinel sentinel-pass {password}",
                gate.port,
                self.nodes[0].gate.port,
                timeout.as_millis(),
                3 * timeout.as_millis(),
            );
            let redis = Redis::sentinel(&[&settings]).await;
            gate.point_at(redis.port);
            self.sentinels.push(Node { redis, host, gate, bus: None });
        }
        for Node { redis, .. } in &self.sentinels {
            eventually("the Sentinels have met", async || {
                redis.says("INFO sentinel", "slaves=2,sentinels=3").await
            })
            .await;
        }
    }

    async fn form_cluster(&mut self, primaries: usize, replicas: usize, timeout: Duration) {
        for i in 0..primaries + replicas {
            self.add_node(Some(timeout)).await;
            self.nodes[i].redis.run(&format!("CLUSTER SET-CONFIG-EPOCH {}", i + 1)).await;
        }
        for (i, node) in self.nodes.iter().enumerate() {
            if i < primaries {
                let slots: Vec<_> = (16_384 * i / primaries..16_384 * (i + 1) / primaries)
                    .map(|slot| slot.to_string())
                    .collect();
                node.redis.run(&format!("CLUSTER ADDSLOTS {}", slots.join(" "))).await;
            }
            for other in &self.nodes[..i] {
                node.redis
                    .run(&format!(
                        "CLUSTER MEET 127.0.0.1 {} {}",
                        other.gate.port,
                        other.bus.as_ref().unwrap().port
                    ))
                    .await;
            }
        }
        for i in primaries..primaries + replicas {
            let command = format!("CLUSTER REPLICATE {}", self.id(i % primaries).await);
            until("the replica knows its primary", async || {
                self.nodes[i].redis.query::<()>(&command).await.ok()
            })
            .await;
        }
        self.synced(replicas).await;
        for Node { redis, .. } in &self.nodes {
            let knows_all = async || {
                redis
                    .query::<String>("CLUSTER NODES")
                    .await
                    .is_ok_and(|nodes| nodes.matches("slave").count() == replicas)
            };
            eventually("the Cluster is whole", async || {
                knows_all().await
                    && redis.says("CLUSTER INFO", "cluster_state:ok\r\ncluster_slots_assigned:16384").await
            })
            .await;
        }
    }

    pub async fn id(&self, node: usize) -> String {
        self.nodes[node].redis.query("CLUSTER MYID").await.unwrap()
    }

    /// The flags with which a server on `host` reaches this Redis, the URL first.
    pub fn access(&self, host: Host) -> Vec<String> {
        let list = |nodes: &[Node]| {
            nodes.iter().map(|node| format!("127.0.0.1:{}", node.gate.port)).collect::<Vec<_>>().join(",")
        };
        let password = host.password();
        match self.kind {
            Kind::Endpoint => vec![self.endpoint.url(host)],
            Kind::Cluster => vec![format!("redis://default:{password}@{}", list(&self.nodes[..2]))],
            Kind::Sentinel => vec![
                format!("redis+sentinel://default:{password}@{}/locks", list(&self.sentinels)),
                "--sentinel-user=default".into(),
                format!("--sentinel-password={password}"),
            ],
        }
    }

    pub async fn servers<const N: usize>(&self) -> [(Server, Host); N] {
        let servers = [(); N].map(|()| {
            let host = self.network.host();
            let access = self.access(host);
            (Server::spawn(&access[0], &access[1..].iter().map(String::as_str).collect::<Vec<_>>()), host)
        });
        for (server, _) in &servers {
            server.ready().await;
        }
        servers
    }

    /// The node that the first Sentinel names.
    pub async fn named_primary(&self) -> Option<usize> {
        let (_, port): (String, u16) =
            self.sentinels[0].redis.query("SENTINEL GET-MASTER-ADDR-BY-NAME locks").await.ok()?;
        self.nodes.iter().position(|node| node.gate.port == port)
    }

    /// The node that takes itself for the owner of `slot`.
    pub async fn owner(&self, slot: u16) -> Option<usize> {
        for (i, node) in self.nodes.iter().enumerate() {
            let roster: String = node.redis.query("CLUSTER NODES").await.unwrap_or_default();
            let own = roster.lines().find(|line| line.contains("myself,master")).unwrap_or_default();
            let covers = |word: &str| {
                let (first, last) = word.split_once('-').unwrap_or((word, word));
                matches!((first.parse::<u16>(), last.parse()), (Ok(first), Ok(last)) if (first..=last).contains(&slot))
            };
            if own.split(' ').skip(8).any(covers) {
                return Some(i);
            }
        }
        None
    }

    /// Moves a slot, and lingers for `halfway` while its key has moved and the slot has not.
    pub async fn migrate(
        &self,
        slot: u16,
        from: usize,
        to: usize,
        halfway: impl Future,
    ) -> redis::RedisResult<()> {
        let (source, target) = (&self.nodes[from].redis, &self.nodes[to].redis);
        let (source_id, target_id) = (self.id(from).await, self.id(to).await);
        target.query::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {source_id}")).await?;
        source.query::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {target_id}")).await?;
        for key in source.query::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 10")).await? {
            let port = target.port.to_string();
            query::<redis::Value>(
                source.port,
                &["MIGRATE", "127.0.0.1", &port, &key, "0", "4000", "REPLACE"],
            )
            .await?;
        }
        halfway.await;
        target.query::<()>(&format!("CLUSTER SETSLOT {slot} NODE {target_id}")).await?;
        source.query(&format!("CLUSTER SETSLOT {slot} NODE {target_id}")).await
    }
}
