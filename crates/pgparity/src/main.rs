//! The `pgparity` command.

fn main() -> std::process::ExitCode {
    pq::return_large_blocks();
    pgparity::cli::main()
}
