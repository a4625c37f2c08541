//! A network of loopback proxies that can be partitioned, stalled and cut.
//!
//! Every host is reached through a gate. To know where a connection comes from, a gate looks for
//! a host's signature in its first bytes: each process logs in with its host's name as a password,
//! which an open Redis accepts, and the Cluster's bus carries the sender's id.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU16, Ordering::Relaxed},
    },
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, tcp},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::free_port;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Host(pub usize);

impl Host {
    pub fn password(self) -> String {
        format!("host-{}-signature", self.0)
    }
}

#[derive(Default)]
struct Weather {
    /// These hosts reach each other and no one else.
    island: HashSet<Host>,
    /// What these hosts send, or what they are sent in reply, is held back.
    muted: HashSet<Host>,
    deafened: HashSet<Host>,
}

#[derive(Clone, Default)]
pub struct Network {
    weather: watch::Sender<Weather>,
    /// Carries the host whose connections are to be cut.
    cuts: watch::Sender<Vec<Host>>,
    signatures: Arc<Mutex<Vec<(String, Host)>>>,
}

pub struct Gate {
    pub port: u16,
    target: Arc<AtomicU16>,
    task: AbortOnDropHandle<()>,
}

impl Gate {
    /// Sends new connections elsewhere, as a managed service's endpoint does. Old ones stay.
    pub fn point_at(&self, port: u16) {
        self.target.store(port, Relaxed);
    }

    /// For good.
    pub fn close(&self) {
        self.task.abort();
    }

    pub fn url(&self, from: Host) -> String {
        format!("redis://default:{}@127.0.0.1:{}", from.password(), self.port)
    }
}

impl Network {
    pub fn host(&self) -> Host {
        let mut signatures = self.signatures.lock().unwrap();
        let host = Host(signatures.len());
        signatures.push((host.password(), host));
        host
    }

    pub fn also_signs(&self, host: Host, signature: String) {
        self.signatures.lock().unwrap().push((signature, host));
    }

    pub fn isolate(&self, island: impl IntoIterator<Item = Host>) {
        self.weather.send_modify(|weather| weather.island = island.into_iter().collect());
    }

    pub fn hold_requests(&self, from: Host) {
        self.weather.send_modify(|weather| _ = weather.muted.insert(from));
    }

    pub fn hold_replies(&self, to: Host) {
        self.weather.send_modify(|weather| _ = weather.deafened.insert(to));
    }

    /// Closes the connections that `host` has opened. What was held back is lost.
    pub fn cut(&self, host: Host) {
        self.cuts.send_modify(|cuts| cuts.push(host));
    }

    /// Delivers what was held back, however late.
    pub fn heal(&self) {
        self.weather.send_replace(Weather::default());
    }

    pub async fn gate(&self, to: Host, target: u16) -> Gate {
        let (port, target) = (free_port(), Arc::new(AtomicU16::new(target)));
        let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        let (network, current) = (self.clone(), target.clone());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(network.clone().carry(near, to, current.load(Relaxed)));
            }
        });
        Gate { port, target, task: AbortOnDropHandle::new(task) }
    }

    async fn carry(self, mut near: TcpStream, to: Host, target: u16) -> std::io::Result<()> {
        let mut cuts = self.cuts.subscribe();
        let earlier_cuts = cuts.borrow().len();
        let mut far = TcpStream::connect(("127.0.0.1", target)).await?;
        near.set_nodelay(true)?;
        far.set_nodelay(true)?;
        let (from, (near_in, near_out), (far_in, far_out)) = (OnceLock::new(), near.split(), far.split());
        let requests = self.pump(near_in, far_out, &from, to, |weather| &weather.muted);
        let replies = self.pump(far_in, near_out, &from, to, |weather| &weather.deafened);
        tokio::select! {
            biased;
            _ = cuts.wait_for(|cuts| from.get().is_some_and(|from| cuts[earlier_cuts..].contains(from))) => Ok(()),
            outcome = async { tokio::try_join!(requests, replies) } => outcome.map(drop),
        }
    }

    async fn pump(
        &self,
        mut source: tcp::ReadHalf<'_>,
        mut sink: tcp::WriteHalf<'_>,
        from: &OnceLock<Host>,
        to: Host,
        held: fn(&Weather) -> &HashSet<Host>,
    ) -> std::io::Result<()> {
        let (mut weather, mut buffer) = (self.weather.subscribe(), vec![0; 16_384]);
        loop {
            let length = source.read(&mut buffer).await?;
            if from.get().is_none() {
                let text = String::from_utf8_lossy(&buffer[..length.min(128)]);
                if let Some((_, host)) =
                    self.signatures.lock().unwrap().iter().find(|(signature, _)| text.contains(signature))
                {
                    let _ = from.set(*host);
                }
            }
            if let Some(from) = from.get() {
                let is_clear = |now: &Weather| {
                    now.island.contains(from) == now.island.contains(&to) && !held(now).contains(from)
                };
                drop(weather.wait_for(is_clear).await);
            }
            if length == 0 {
                return sink.shutdown().await;
            }
            sink.write_all(&buffer[..length]).await?;
        }
    }
}
