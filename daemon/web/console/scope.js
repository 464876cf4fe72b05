// What a view has asked the controller for. All of it ends when the view is left.
import { asFailure, read, run, stream } from "./api.js";
import { redraw } from "./dom.js";

export class Scope {
  #ended = new AbortController();
  #reloads = new Set();
  #kept = new Map();

  get signal() { return this.#ended.signal; }
  end() { this.#ended.abort(); }
  // After an action, whatever the view shows may have changed.
  reload() { for (const reload of this.#reloads) reload(); }

  // Returns what `make(scope)` made for this slot, and makes it anew when `version` changes. So a view says while it is
  // drawn what it needs.
  keep(slot, version, make) {
    const text = JSON.stringify(version);
    const old = this.#kept.get(slot);
    if (old?.text === text) return old.value;
    this.#drop(slot);
    const inner = new Scope();
    const [reload, end] = [() => inner.reload(), () => inner.end()];
    this.#reloads.add(reload);
    this.signal.addEventListener("abort", end, { signal: inner.signal });
    const value = make(inner, old?.value);
    this.#kept.set(slot, { text, value, end: () => (end(), this.#reloads.delete(reload)) });
    return value;
  }

  // Returns {data, failure, notes, loading, command, reload}. The old data stays while only `version` changes.
  report(slot, command, version = null) {
    return this.keep(slot, [command, version], (inner, old) => {
      const data = JSON.stringify(old?.command) === JSON.stringify(command) ? old.data : null;
      return inner.#load({ command, data }, () => run(command, { signal: inner.signal }));
    });
  }

  // The same for one of the controller's readings, which need no session.
  reading(slot, path, version = null) {
    const fetch = () => read(path).then((data) => ({ data, failure: null }), (error) => ({ failure: asFailure(error) }));
    return this.keep(slot, [path, version], (inner, old) => inner.#load({ path, data: old?.path === path ? old.data : null }, fetch));
  }

  // Returns {items, dropped, failure, notes, ended} for a command that follows. A browser has few connections to a
  // host, so a hidden page gives this one up.
  follow(slot, command, { version = null, limit, convert = (it) => it }) {
    return this.keep(slot, [command, version], (inner) => {
      const feed = { command, items: [], dropped: 0, ended: false };
      const take = (objects) => {
        for (const it of objects) feed.items.push(convert(it));
        if (feed.items.length > 1.1 * limit) feed.dropped += feed.items.splice(0, feed.items.length - limit).length;
        redraw();
      };
      stream(command, take, { signal: inner.signal }).then((end) => (Object.assign(feed, end, { ended: true }), redraw()));
      document.addEventListener("visibilitychange", () => this.#drop(slot), { signal: inner.signal });
      return feed;
    });
  }

  #drop(slot) {
    this.#kept.get(slot)?.end();
    this.#kept.delete(slot);
  }

  #load(resource, fetch) {
    let latest = 0;
    resource.reload = async () => {
      const mine = ++latest;
      resource.loading = true;
      const outcome = await fetch();
      if (mine === latest) Object.assign(resource, outcome, { loading: false });
      redraw();
    };
    this.#reloads.add(resource.reload);
    resource.reload();
    return resource;
  }
}
