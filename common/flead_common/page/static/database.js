// A link's store in this browser: one IndexedDB database for each person in each study.
import { Problem } from "./problems.js";

const TABLES = ["answers", "values"];

function failed(error) {
  return new Problem(`That was not saved, because your browser says: ${error?.message || error?.name}. Free some space or reload the page, and try again.`);
}

export function openDatabase(name) {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open(name, 1);
    request.onupgradeneeded = () => TABLES.forEach((table) => request.result.createObjectStore(table));
    request.onsuccess = () => resolve(new Database(request.result));
    request.onerror = () => reject(request.error);
  });
}

class Database {
  constructor(connection) {
    this.connection = connection;
  }

  /** Runs `act` on the tables in one transaction, and resolves to what it returned once that is on disk. */
  transact(mode, tables, act) {
    return new Promise((resolve, reject) => {
      const transaction = this.connection.transaction(tables, mode, { durability: "strict" });
      const result = act(...tables.map((table) => transaction.objectStore(table)));
      transaction.oncomplete = () => resolve(result);
      transaction.onabort = () => reject(transaction.error);
    }).catch((error) => Promise.reject(failed(error)));
  }

  async get(key) {
    return (await this.transact("readonly", ["values"], (values) => values.get(key))).result;
  }

  put(key, value) {
    return this.record([], { [key]: value });
  }

  /** The answers, and the records of "finished" and of what was sent, from the same moment. */
  async work() {
    const read = (answers, values) => [answers.getAllKeys(), answers.getAll(), values.get("finished"), values.get("sent")];
    const [ids, answers, finished, sent] = (await this.transact("readonly", ["answers", "values"], read)).map((each) => each.result);
    return { answers: ids.map((id, at) => [id, answers[at]]), finished, sent };
  }

  /** Stores the changes and the named values together. */
  record(changes, named = {}) {
    return this.transact("readwrite", ["answers", "values"], (answers, values) => {
      changes.forEach(([id, answer]) => (answer ? answers.put(answer, id) : answers.delete(id)));
      Object.entries(named).forEach(([key, value]) => values.put(value, key));
    });
  }

  erase() {
    return this.transact("readwrite", TABLES, (...tables) => tables.forEach((table) => table.clear()));
  }
}
