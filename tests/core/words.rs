//! What `explain`, `status` and `doctor` say.
