"""Running sources on Ray: the scheduler, the actor pool, the actors and their supervision."""
