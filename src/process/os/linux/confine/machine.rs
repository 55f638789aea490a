//! The ports and sockets on which the machine's own services listen.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use procfs::net::{self, TcpState};

use crate::process::confine::Machine;

/// The C library asks these for the names of users and groups, on behalf of any program.
const NAME_SERVICES: [&str; 3] = ["/run/nscd", "/run/systemd/userdb", "/var/lib/sss/pipes"];

pub fn machine() -> Machine {
    let tcp = [net::tcp(), net::tcp6()].into_iter().flatten().flatten();
    let udp = [net::udp(), net::udp6()].into_iter().flatten().flatten();
    let ports = tcp.filter(|socket| socket.state == TcpState::Listen).map(|socket| socket.local_address.port());
    // A socket that a container shares with its host is in no table of this network namespace.
    let in_run = walkdir::WalkDir::new("/run").max_depth(2).into_iter().flatten();
    let in_run = in_run.filter(|entry| entry.file_type().is_socket()).map(|entry| entry.into_path());
    Machine {
        ports: ports.chain(udp.map(|socket| socket.local_address.port())).collect(),
        sockets: net::unix().into_iter().flatten().filter_map(|socket| socket.path).chain(in_run).collect(),
        seen_at: Some(SystemTime::now()),
    }
}

/// The socket files that a view must let through, by their real paths.
pub fn socket_files(machine: &Machine, has_network: bool) -> BTreeSet<PathBuf> {
    let named = machine.sockets.iter().filter(|path| path.is_absolute()).filter_map(|path| path.canonicalize().ok());
    named.filter(|path| is_socket(path) && (has_network || is_name_service(path))).collect()
}

pub fn is_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket())
}

pub fn is_name_service(socket: &Path) -> bool {
    NAME_SERVICES.iter().any(|folder| socket.starts_with(folder))
}
