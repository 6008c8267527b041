//! Finds bugs in Trainium programs and predicts their time.
