//! Throwaway PostgreSQL nodes.
