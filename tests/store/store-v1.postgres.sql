-- A store in format version 1, which every later lgkit must read. Never regenerate it.
CREATE TABLE IF NOT EXISTS lgkit_store (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, expires_at bigint, created_at bigint, updated_at bigint, lifetime bigint, checksum bigint, namespace bytea NOT NULL, key bytea NOT NULL, value bytea, vectors bytea, UNIQUE (namespace, key));
CREATE TABLE IF NOT EXISTS lgkit_store_format (version INTEGER PRIMARY KEY);
INSERT INTO lgkit_store_format SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM lgkit_store_format);
CREATE INDEX IF NOT EXISTS lgkit_store_expiry ON lgkit_store (expires_at) WHERE expires_at IS NOT NULL;
INSERT INTO lgkit_store (expires_at, created_at, updated_at, lifetime, checksum, namespace, key, value, vectors)
  VALUES (NULL, 1735689600000000, 1735689600000000, NULL, 2785607801, '\xe794a8e688b7fe31fe', '\x746561', '\x9502a474657874a6e88cb6e88cb6a57072696365930fa7446563696d616ca4312e3530', '\x920091c418000000000000004000000000000000000000000000000000');
INSERT INTO lgkit_store (expires_at, created_at, updated_at, lifetime, checksum, namespace, key, value, vectors)
  VALUES (1735689660000000, 1735689600000000, 1735689600000000, 60000000, 4234080893, '\xe794a8e688b7fe31fe', '\x6e6f7465', '\x81a474657874a161', '\x920090');
