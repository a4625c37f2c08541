//! etcd, as one member in memory or three on disk, and as much of its API as a lock needs.

use prost::Message;
use tempfile::TempDir;
use tonic::{Request, Status, client::Grpc, transport::Channel};

use crate::{
    load::Locker,
    support::{Process, free_port, until},
};

#[derive(Message)]
struct LeaseGrantRequest {
    #[prost(int64, tag = 1)]
    ttl: i64,
}

#[derive(Message)]
struct LeaseGrantResponse {
    #[prost(int64, tag = 2)]
    id: i64,
}

#[derive(Message)]
struct LockRequest {
    #[prost(bytes, tag = 1)]
    name: Vec<u8>,
    #[prost(int64, tag = 2)]
    lease: i64,
}

#[derive(Message)]
struct LockResponse {
    #[prost(bytes, tag = 2)]
    key: Vec<u8>,
}

#[derive(Message)]
struct UnlockRequest {
    #[prost(bytes, tag = 1)]
    key: Vec<u8>,
}

#[derive(Message)]
struct ResponseHeader {
    #[prost(uint64, tag = 2)]
    member_id: u64,
}

#[derive(Message)]
struct StatusResponse {
    #[prost(message, tag = 1)]
    header: Option<ResponseHeader>,
    #[prost(uint64, tag = 4)]
    leader: u64,
}

async fn call<Out: Message + Default + 'static>(
    channel: &Channel,
    path: &'static str,
    request: impl Message + 'static,
) -> Result<Out, Status> {
    let (mut grpc, path) =
        (Grpc::new(channel.clone()), tonic::codegen::http::uri::PathAndQuery::from_static(path));
    grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
    Ok(grpc.unary(Request::new(request), path, tonic_prost::ProstCodec::default()).await?.into_inner())
}

pub struct Etcd {
    members: Vec<(Channel, Process)>,
    leader: usize,
    _data: TempDir,
}

impl Etcd {
    pub async fn in_memory() -> Self {
        Self::start(1, "/dev/shm").await
    }

    pub async fn on_disk() -> Self {
        Self::start(3, env!("CARGO_TARGET_TMPDIR")).await
    }

    async fn start(count: usize, folder: &str) -> Self {
        let (data, address) =
            (TempDir::new_in(folder).unwrap(), |_| format!("http://127.0.0.1:{}", free_port()));
        let peers: Vec<_> = (0..count).map(address).collect();
        let cluster: Vec<_> =
            peers.iter().enumerate().map(|(number, peer)| format!("m{number}={peer}")).collect();
        let member = |(number, peer): (usize, &String)| {
            let clients = address(number);
            let flags = [
                format!("--name=m{number}"),
                format!("--data-dir={}/{number}", data.path().display()),
                format!("--listen-client-urls={clients}"),
                format!("--advertise-client-urls={clients}"),
                format!("--listen-peer-urls={peer}"),
                format!("--initial-advertise-peer-urls={peer}"),
                format!("--initial-cluster={}", cluster.join(",")),
            ];
            let program = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/etcd/etcd");
            (Channel::from_shared(clients).unwrap().connect_lazy(), Process::spawn(program, flags))
        };
        let members: Vec<_> = peers.iter().enumerate().map(member).collect();
        let find_leader = async || {
            for (number, (channel, _)) in members.iter().enumerate() {
                let status =
                    call::<StatusResponse>(channel, "/etcdserverpb.Maintenance/Status", ()).await.ok()?;
                if status.leader == status.header?.member_id {
                    return Some(number);
                }
            }
            None
        };
        Self { leader: until("etcd has a leader", find_leader).await, members, _data: data }
    }

    pub fn leader(&self) -> usize {
        self.leader
    }

    pub fn process(&mut self, member: usize) -> &mut Process {
        &mut self.members[member].1
    }

    /// A caller keeps one lease for all its locks, as etcd's own client does.
    pub async fn session_at(&self, member: usize) -> Session {
        let channel = self.members[member].0.clone();
        let grant = async || {
            call(&channel, "/etcdserverpb.Lease/LeaseGrant", LeaseGrantRequest { ttl: 600 }).await.ok()
        };
        let LeaseGrantResponse { id } = until("etcd answers", grant).await;
        Session { channel, lease: id }
    }
}

pub struct Session {
    channel: Channel,
    lease: i64,
}

impl Session {
    pub async fn try_lock(&mut self, name: &str) -> Result<Vec<u8>, Status> {
        let request = LockRequest { name: name.into(), lease: self.lease };
        Ok(call::<LockResponse>(&self.channel, "/v3lockpb.Lock/Lock", request).await?.key)
    }
}

impl Locker for Session {
    type Held = Vec<u8>;

    async fn acquire(&mut self, name: &str) -> Vec<u8> {
        self.try_lock(name).await.unwrap()
    }

    async fn release(&mut self, key: Vec<u8>) {
        call::<()>(&self.channel, "/v3lockpb.Lock/Unlock", UnlockRequest { key }).await.unwrap();
    }
}
