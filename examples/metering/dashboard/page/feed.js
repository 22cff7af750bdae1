// A client for summaryctl's feeds. It has no dependencies, so copy it into your application.

/** @typedef {Record<string, string | null>} Row Each column's text, as PostgreSQL prints it. */

/**
 * @typedef {{type: "reset"}
 *   | {type: "change", old: Row | null, new: Row | null}
 *   | {type: "commit", cursor: string, held?: (string | null)[]}} FeedEvent
 */

/**
 * @typedef {object} Subscriber
 * @property {() => Promise<{url: string, token: string}>} access Gives the feed's URL and a new token, for each connection.
 * @property {(rows: Row[], held: (string | null)[]) => void} onRows Gets a state that the table really had, and its held keys.
 * @property {(connected: boolean) => void} onConnection Is told whether those rows are still being followed.
 */

/**
 * Follows a feed until the returned function is called. After any failure it resumes from its last commit.
 * @param {Subscriber} subscriber
 * @returns {() => void}
 */
export function subscribe({ access, onRows, onConnection }) {
  /** @type {Map<string, Row[]>} Equal rows share an entry. */
  const rows = new Map();
  /** @type {EventSource | undefined} */
  let source;
  let cursor = "";
  let failures = 0;
  let stopped = false;

  /** @param {FeedEvent} event */
  function apply(event) {
    if (event.type === "reset") {
      rows.clear();
    } else if (event.type === "change") {
      if (event.old) {
        const text = JSON.stringify(event.old);
        rows.get(text)?.pop();
        if (!rows.get(text)?.length) rows.delete(text);
      }
      if (event.new) {
        const text = JSON.stringify(event.new);
        const equal = rows.get(text) ?? [];
        equal.push(event.new);
        rows.set(text, equal);
      }
    }
  }

  // An EventSource would reconnect by itself, but with a token that may have expired.
  function retry() {
    source?.close();
    if (stopped) return;
    onConnection(false);
    setTimeout(connect, Math.min(250 * 2 ** failures++, 3000) * (0.5 + Math.random()));
  }

  async function connect() {
    const granted = await access().catch(retry);
    if (!granted || stopped) return;
    /** @type {FeedEvent[]} These count only once their commit has come. */
    const pending = [];
    source = new EventSource(`${granted.url}?${new URLSearchParams({ token: granted.token, from: cursor })}`);
    source.onerror = retry;
    source.onmessage = (message) => {
      /** @type {FeedEvent} */
      const event = JSON.parse(message.data);
      if (event.type !== "commit") {
        pending.push(event);
        return;
      }
      pending.splice(0).forEach(apply);
      cursor = event.cursor;
      failures = 0;
      onRows([...rows.values()].flat(), event.held ?? []);
      onConnection(true);
    };
  }

  connect();
  return () => {
    stopped = true;
    source?.close();
  };
}
