//! What `replay` claims, and the picture in the README.
