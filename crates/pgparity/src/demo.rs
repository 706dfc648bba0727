//! A tour of the real commands on throwaway nodes.
