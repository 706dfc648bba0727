//! Reading suspects whole, and comparing them by value.
