//! Making nodes equal again, from a diff file.
