// A one-visit upload, made in the browser: the sum of the answers' query vectors, masked for the key holders.
// flead_common/one_visit/sums.py and secure/masking.py do the same in Python. tests/links/upload_vectors.json holds both
// to the same bytes.
const { subtle } = crypto;
const QUERY_SIZE = 97;
const BOUND = 1000;
const KEY_LENGTH = 32;
const BALLOT_UNIT = 2n ** 28n;
const PASS_MARK = 0.8;

const utf8 = (text) => new TextEncoder().encode(text);
const join = (...parts) => Uint8Array.from(parts.flatMap((part) => [...part]));
const toHex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
const fromHex = (hex) => Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16));
const fromBase64 = (text) => Uint8Array.from(atob(text), (sign) => sign.charCodeAt(0));
const randomBytes = (count) => crypto.getRandomValues(new Uint8Array(count));
const chance = () => crypto.getRandomValues(new Uint32Array(1))[0] / 2 ** 32;
const among = (count) => Math.floor(chance() * count);

async function hmac(key, data) {
  const secret = await subtle.importKey("raw", key, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  return new Uint8Array(await subtle.sign("HMAC", secret, data));
}

/** LabeledExtract and LabeledExpand of RFC 9180, section 4. No output here is longer than one hash. */
function labelled(suite) {
  const prefix = join(utf8("HPKE-v1"), suite);
  return {
    extract: (label, input, salt = new Uint8Array(32)) => hmac(salt, join(prefix, utf8(label), input)),
    expand: async (key, label, info, length) => (await hmac(key, join([0, length], prefix, utf8(label), info, [1]))).slice(0, length),
  };
}

async function x25519(secret, point) {
  const pkcs8 = join(fromHex("302e020100300506032b656e04220420"), secret);
  const own = await subtle.importKey("pkcs8", pkcs8, "X25519", false, ["deriveBits"]);
  const theirs = await subtle.importKey("raw", point, "X25519", true, []);
  return new Uint8Array(await subtle.deriveBits({ name: "X25519", public: theirs }, own, 256));
}

/** HPKE in base mode (RFC 9180), with DHKEM(X25519), HKDF-SHA256 and AES-128-GCM. */
async function seal(seed, recipient, info, ephemeral) {
  const kem = labelled(join(utf8("KEM"), [0, 0x20]));
  const encapsulated = await x25519(ephemeral, join([9], new Uint8Array(31)));
  const agreed = await kem.extract("eae_prk", await x25519(ephemeral, recipient));
  const shared = await kem.expand(agreed, "shared_secret", join(encapsulated, recipient), 32);

  const hpke = labelled(join(utf8("HPKE"), [0, 0x20, 0, 1, 0, 1]));
  const schedule = join([0], await hpke.extract("psk_id_hash", []), await hpke.extract("info_hash", info));
  const secret = await hpke.extract("secret", [], shared);
  const key = await subtle.importKey("raw", await hpke.expand(secret, "key", schedule, 16), "AES-GCM", false, ["encrypt"]);
  const iv = await hpke.expand(secret, "base_nonce", schedule, 12);
  return join(encapsulated, new Uint8Array(await subtle.encrypt({ name: "AES-GCM", iv }, key, seed)));
}

/** Adds a fresh seed's AES-CTR stream for each key holder, modulo 2^64, and seals that seed to them. */
export async function masked(values, holderKeys, context, draw = randomBytes) {
  const words = BigUint64Array.from(values, BigInt);
  const sealed = [];
  for (const holderKey of holderKeys) {
    const seed = draw(32);
    const key = await subtle.importKey("raw", seed, "AES-CTR", false, ["encrypt"]);
    const stream = await subtle.encrypt({ name: "AES-CTR", counter: new Uint8Array(16), length: 64 }, key, new Uint8Array(words.byteLength));
    new BigUint64Array(stream).forEach((word, index) => (words[index] += word));
    sealed.push(toHex(await seal(seed, fromHex(holderKey), utf8(context), draw(32))));
  }
  return { sealed, words: toHex(new Uint8Array(words.buffer)) };
}

/** The columns of Y that an answer marks. The last is for "unsure", a blank, and an answer that was sent before. */
const columnsOf = (answer, labels) => (answer ? answer.map((label) => labels.indexOf(label)) : [labels.length]);

/** ZᵀY, where Z has a query vector for each item and Y the answer to it. */
export function summed({ keys, queries, labels }, answers) {
  const vectors = new Int16Array(fromBase64(queries).buffer);
  const width = labels.length + 1;
  const total = new Array(QUERY_SIZE * width).fill(0);
  if (new Set(keys).size < keys.length) throw new Error("The server listed an item twice, so nothing was sent.");
  keys.forEach((key, row) => {
    const vector = vectors.subarray(row * QUERY_SIZE, (row + 1) * QUERY_SIZE);
    if (vector.length < QUERY_SIZE || vector.reduce((sum, value) => sum + value ** 2, 0) > BOUND ** 2) {
      throw new Error("The server asked for more than the privacy bound allows, so nothing was sent.");
    }
    for (const column of columnsOf(answers[key], labels)) vector.forEach((value, index) => (total[index * width + column] += value));
  });
  return total;
}

/** Votes on the open sample, as flead_common/texts/tally.py counts them. Null if too many are blank. */
export function ballotOf({ ballot, labels }, answers) {
  const kept = new Set(ballot.keys.filter((key) => !ballot.removed?.includes(key)));
  if ([...kept].filter((key) => !answers.has(key)).length > ballot.most_blanks) return null;
  return ballot.keys.flatMap((key) => {
    const marked = columnsOf(answers.get(key), labels);
    const count = (column) => (kept.has(key) && answers.has(key) ? 1 + marked.includes(column) : 2 ** 15 + among(2 ** 20 - 2 ** 15));
    return [...labels, null].map((_, column) => BigInt(count(column)) * BALLOT_UNIT);
  });
}

/** Randomised response, in a study with `label_epsilon`. `keep` is the chance that a choice stays as it is. */
function noised(answer, { labels, takes_several, keep }) {
  if (!answer || keep === 1) return answer;
  if (takes_several) return labels.filter((label) => answer.includes(label) === chance() < keep);
  return chance() < keep ? answer : [labels.filter((label) => label !== answer[0])[among(labels.length - 1)]];
}

/** Only the checks that have an answer count, so that finishing early fails nobody. Null if none has. */
function hasPassed({ answers, checks }) {
  const spelt = (labels) => labels && JSON.stringify([...labels].sort());
  const answered = [...checks].filter(([id]) => answers.has(id));
  const right = answered.filter(([id, labels]) => spelt(answers.get(id)) === spelt(labels));
  return answered.length ? right.length >= PASS_MARK * answered.length : null;
}

/** The answers that no part has had. If the server's copy of a part is from another browser, any item that it covered may be in it. */
function unsent(instruction, parts, answers) {
  const isStored = (number) => parts[number]?.upload && parts[number].upload.sealed[0] === instruction.stored_seeds[number];
  const known = Array.from({ length: instruction.part }, (_, number) => (isStored(number) ? parts[number] : false));
  const spent = new Set(known.flatMap((part) => Object.keys(part.answers ?? {})));
  const candidates = new Set(instruction.keys.slice(known.every(Boolean) ? 0 : instruction.sent_before));
  const byKey = [...answers].map(([id, answer]) => [id.slice(0, KEY_LENGTH), answer]);
  return byKey.filter(([key]) => candidates.has(key) && !spent.has(key)).map(([key, answer]) => [key, noised(answer, instruction)]);
}

/**
 * Sends the answers that have not been sent, as one more part, and tells the server that the annotator has finished.
 *
 * A part is stored before it leaves, and a retry posts the same bytes. So an answer is in one upload for each set of key
 * holders, whatever happens to the connection. `saved` loads and stores that record. Returns the server's last state.
 */
export async function send(api, saved, work) {
  const record = (await saved.load()) ?? { parts: {}, ballot: null };
  for (;;) {
    const instruction = await api.get("api/instruction");
    const { part: number, holder_keys: holderKeys } = instruction;
    const isNew = !record.parts[number];
    const answers = isNew && !work.isRetry ? unsent(instruction, record.parts, work.answers) : [];
    if (answers.length) record.parts[number] = { answers: Object.fromEntries(answers) };

    const part = record.parts[number];
    if (part && part.context !== instruction.context) {
      if (number in instruction.stored_seeds && !work.mayResend) return api.get("api/state");
      const { sealed, words } = await masked(summed(instruction, part.answers), holderKeys, instruction.context);
      const counts = { covered: instruction.keys.length, answers: Object.keys(part.answers).length };
      Object.assign(part, { context: instruction.context, upload: { number, sealed, words, ...counts } });
    }
    // Votes have no noise, so each is sealed once only. A second total could give it away.
    const { ballot } = instruction;
    const isUnsealed = ballot && (!record.ballot || record.ballot.voted?.every((key) => !ballot.keys.includes(key)));
    const votes = part && isUnsealed && !work.isRetry && ballotOf(instruction, work.answers);
    if (votes) {
      const voted = [...(record.ballot?.voted ?? []), ...ballot.keys];
      record.ballot = { id: ballot.id, holder_keys: holderKeys, voted, ...(await masked(votes, holderKeys, ballot.context)) };
    }
    await saved.store(record);

    const state = await api.post("api/upload", {
      edition: work.edition,
      holder_keys: holderKeys,
      part: part?.upload ?? null,
      ballot: record.ballot && { ...record.ballot, voted: undefined },
      labelled: [...work.answers.keys()].filter((id) => !work.checks.has(id)).length,
      passed_checks: hasPassed(work),
    });
    if (isNew || state.next_part <= number) return state;
  }
}
