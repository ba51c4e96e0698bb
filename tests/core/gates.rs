//! The gates, and the judge that opens them.
