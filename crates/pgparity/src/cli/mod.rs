//! The command line: arguments in, an outcome or an error out.
