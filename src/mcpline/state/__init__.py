"""What lives as long as a call, an identity, a view or the client."""
