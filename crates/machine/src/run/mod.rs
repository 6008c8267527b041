//! Programs and their runs: the scheduler, the turns of engines and queues, and observers.

pub mod environment;
pub mod landing;
pub mod machine;
pub mod observer;
pub mod program;
pub mod scheduler;
pub mod stream;
pub mod turn;
pub mod view;
pub mod watch;
