//! The commands that start a cluster's servers.

use std::net::{Ipv4Addr, SocketAddrV4};

use crate::cli::arguments::Arguments;
use crate::cli::terminal::tell;
use crate::cluster::{ClusterKey, ExecutorOptions, run_executor, run_scheduler};
use clap::{Args, Subcommand};
use datafusion::common::Result;

#[derive(Subcommand)]
pub(crate) enum Server {
    /// Start a cluster's scheduler, which makes the cluster's key on its first start
    Scheduler {
        /// 0 takes a free port
        #[arg(long, default_value_t = 50050)]
        port: u16,
        #[command(flatten)]
        host: Host,
    },
    /// Start an executor of a cluster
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

pub(crate) async fn run(server: &Server, arguments: &Arguments) -> Result<()> {
    let key = arguments.cluster_key.clone().map_or_else(ClusterKey::default_path, Ok)?;
    let listening = |address| println!("listening on {address}");
    match server {
        Server::Scheduler { port, host } => {
            if !key.exists() && !arguments.quiet {
                tell(format_args!("Making the cluster's key {}. Copy it to the other machines.", key.display()));
            }
            run_scheduler(SocketAddrV4::new(host.bind, *port), &ClusterKey::open_or_create(key)?, listening).await
        }
        Server::Executor { scheduler, port, host } => {
            let (address, threads) = (SocketAddrV4::new(host.bind, *port), arguments.threads());
            let options = ExecutorOptions {
                scheduler: scheduler.clone(),
                address,
                threads,
                memory_limit: arguments.memory_limit,
            };
            run_executor(options, &ClusterKey::open(key)?, listening).await
        }
    }
}
