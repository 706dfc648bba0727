//! The C allocator, which libpq and Rust share.

/// Makes large blocks go back to the system once they are freed. By default glibc raises its
/// threshold for that to the largest block so far, and then keeps the several copies that a long
/// statement passes through.
pub fn return_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes the allocator's lock, and only sets two numbers.
    unsafe {
        const LARGE: libc::c_int = 5 << 20;
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGE);
    }
}
