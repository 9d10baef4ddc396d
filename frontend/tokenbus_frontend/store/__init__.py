"""What must outlive a frontend, in JetStream: responses, spending, files and unfinished work."""
