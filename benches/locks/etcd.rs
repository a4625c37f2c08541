//! One etcd member with its data in memory, and as much of its API as a lock needs.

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
    channel: Channel,
    _process: Process,
    _data: TempDir,
}

impl Etcd {
    pub fn start() -> Self {
        let data = TempDir::new_in("/dev/shm").unwrap();
        let [clients, peers] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let flags = [
            format!("--data-dir={}/etcd", data.path().display()),
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
        ];
        Self {
            channel: Channel::from_shared(clients).unwrap().connect_lazy(),
            _process: Process::spawn("etcd", flags),
            _data: data,
        }
    }

    /// A caller keeps one lease for all its locks, as etcd's own client does.
    pub async fn session(&self) -> Session {
        let grant = async || {
            call(&self.channel, "/etcdserverpb.Lease/LeaseGrant", LeaseGrantRequest { ttl: 600 }).await.ok()
        };
        let LeaseGrantResponse { id } = until("etcd answers", grant).await;
        Session { channel: self.channel.clone(), lease: id }
    }
}

pub struct Session {
    channel: Channel,
    lease: i64,
}

impl Locker for Session {
    type Held = Vec<u8>;

    async fn acquire(&mut self, name: &str) -> Vec<u8> {
        let request = LockRequest { name: name.into(), lease: self.lease };
        call::<LockResponse>(&self.channel, "/v3lockpb.Lock/Lock", request).await.unwrap().key
    }

    async fn release(&mut self, key: Vec<u8>) {
        call::<()>(&self.channel, "/v3lockpb.Lock/Unlock", UnlockRequest { key }).await.unwrap();
    }
}
