// A preload for programs that read a server's port straight after listen(0). Given a host, as
// loopback.mjs gives it, Node binds only after a lookup, so that lookup has to answer at once.
import dns from "node:dns";

const lookup = dns.lookup;
dns.lookup = function (host, options, done) {
  if (host !== "127.0.0.1" || !done) return lookup.apply(this, arguments);
  return options?.all ? done(null, [{ address: host, family: 4 }]) : done(null, host, 4);
};
