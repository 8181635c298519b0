"""An agent on a camera and a microphone, or on a stream, as they happen."""
