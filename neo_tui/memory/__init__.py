"""Notes that outlive a session, each with a kind, a scope, an author and perhaps an expiry."""
