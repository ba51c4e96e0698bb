//! The limits on what any job or file can cost the controller.
