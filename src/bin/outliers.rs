//! The `outliers` command: SQL with outlier functions, over files.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    datafusion_outliers::cli::main(std::env::args_os().collect()).into()
}
