//! A job's record, as slurmctld keeps it and lends it to the core.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};

use stagger::internal::job::StaggerJob;
use stagger::internal::{Token, token};

#[derive(Clone, Debug, Default)]
pub struct Job {
    pub id: u32,
    pub user: u32,
    pub partition: CString,
    pub name: CString,
    pub comment: CString,
    pub extra: CString,
    pub nodes: CString,
    pub shape: CString,
    pub min_nodes: u32,
    pub gpus: u32,
    pub limit_s: u32,
    pub waited_s: u32,
    pub pinned: bool,
    pub suspended: bool,
    pub system_comment: RefCell<CString>,
    pub variables: RefCell<BTreeMap<String, String>>,
}

/// A C string of these bytes, without their zeros.
pub fn c(text: impl AsRef<[u8]>) -> CString {
    CString::new(text.as_ref().iter().copied().filter(|&byte| byte != 0).collect::<Vec<_>>())
        .unwrap()
}

unsafe extern "C" fn set_system_comment(context: *mut c_void, text: *const c_char) {
    // SAFETY: `view` made the context, and the core passes a C string.
    let (job, text) = unsafe { (&*context.cast::<Job>(), CStr::from_ptr(text)) };
    job.system_comment.replace(text.into());
}

unsafe extern "C" fn set_variable(context: *mut c_void, name: *const c_char, value: *const c_char) {
    // SAFETY: `view` made the context, and the core passes C strings.
    let (job, texts) =
        unsafe { (&*context.cast::<Job>(), [name, value].map(|it| CStr::from_ptr(it))) };
    let [name, value] = texts.map(|text| text.to_string_lossy().into_owned());
    job.variables.borrow_mut().insert(name, value);
}

impl Job {
    pub fn new(id: u32, comment: &str, nodes: &str) -> Self {
        let (comment, nodes, partition) = (c(comment), c(nodes), c("main"));
        Self { id, user: 1000, comment, nodes, partition, limit_s: 3600, ..Self::default() }
    }

    pub fn token(&self) -> Option<Token> {
        token::find(&self.system_comment.borrow().to_string_lossy())
    }

    /// What `stagger run` or the job's owner does. A burst is its start, length and rate.
    pub fn report(&mut self, period_ms: f64, jitter: f64, bursts: &[[f64; 3]]) {
        let burst = |[start, length, gbps]: &[f64; 3]| {
            format!(r#"{{"start_ms":{start:?},"length_ms":{length:?},"gbps":{gbps:?}}}"#)
        };
        let (id, bursts) = (self.id, bursts.iter().map(burst).collect::<Vec<_>>().join(","));
        let profile =
            format!(r#"{{"period_ms":{period_ms:?},"jitter":{jitter:?},"bursts":[{bursts}]}}"#);
        let comment = self.comment.to_string_lossy();
        let tag = comment.split(' ').next().unwrap_or_default();
        self.comment = c(format!(
            r#"{tag} stagger:report1:{{"job":{id},"profile":{profile},"free":false,"missed":0}}"#
        ));
    }

    /// It is good for one call of the core.
    pub(super) fn view(&self) -> StaggerJob {
        StaggerJob {
            id: self.id,
            user: self.user,
            partition: self.partition.as_ptr(),
            account: std::ptr::null(),
            name: self.name.as_ptr(),
            comment: self.comment.as_ptr(),
            extra: self.extra.as_ptr(),
            system_comment: self.system_comment.borrow().as_ptr(),
            nodes: self.nodes.as_ptr(),
            shape: self.shape.as_ptr(),
            min_nodes: self.min_nodes,
            gpus: self.gpus,
            limit_s: self.limit_s,
            waited_s: self.waited_s,
            pinned: self.pinned,
            suspended: self.suspended,
            context: std::ptr::from_ref(self).cast_mut().cast(),
            set_system_comment: Some(set_system_comment),
            set_variable: Some(set_variable),
        }
    }
}
