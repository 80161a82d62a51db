//! The commands that start a cluster's servers.

use std::net::{Ipv4Addr, SocketAddrV4};

use crate::cluster::{ExecutorOptions, run_executor, run_scheduler};
use clap::{Args, Subcommand};
use datafusion::common::Result;

#[derive(Subcommand)]
pub(crate) enum Server {
    /// Start a cluster's scheduler, which has no authentication
    Scheduler {
        /// 0 takes a free port
        #[arg(long, default_value_t = 50050)]
        port: u16,
        #[command(flatten)]
        host: Host,
    },
    /// Start an executor of a cluster, which has no authentication
    Executor {
        /// The scheduler to work for
        #[arg(long, value_name = "HOST:PORT")]
        scheduler: String,
        /// Where results are fetched; 0 takes a free port
        #[arg(long, default_value_t = 0)]
        port: u16,
        #[command(flatten)]
        host: Host,
    },
}

#[derive(Args)]
pub(crate) struct Host {
    /// The address to listen on, at which the other machines reach this one
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST, value_parser = own_address)]
    bind: Ipv4Addr,
}

fn own_address(text: &str) -> Result<Ipv4Addr, &'static str> {
    let address = text.parse().ok().filter(|address: &Ipv4Addr| !address.is_unspecified());
    address.ok_or("give the one IPv4 address at which the other machines reach this one")
}

pub(crate) async fn run(server: &Server, threads: usize, memory_limit: Option<usize>) -> Result<()> {
    match server {
        Server::Scheduler { port, host } => {
            run_scheduler(SocketAddrV4::new(host.bind, *port), |address| println!("listening on {address}")).await
        }
        Server::Executor { scheduler, port, host } => {
            let address = SocketAddrV4::new(host.bind, *port);
            run_executor(ExecutorOptions { scheduler: scheduler.clone(), address, threads, memory_limit }).await
        }
    }
}
