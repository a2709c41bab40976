"""Entity resolution: `resolve` links identifiers, `graph` guards the links, `fields` fills the entities in."""
