// Loads a CSV file into the table child: node load.js CALL FILE.
// The PG* variables name the server. Prints what the driver returned, or the
// fields of the server's error.
const fs = require('node:fs')
const { pipeline } = require('node:stream/promises')
const { Client, DatabaseError } = require('pg')
const copyFrom = require('pg-copy-streams').from

const [call, path] = process.argv.slice(2)
const rows = fs.readFileSync(path, 'utf8').trimEnd().split('\n').map((line) => line.split(',').map((field) => field || null))
const insert = 'INSERT INTO child (id, parent_id, note) '
const summary = ({ command, rowCount, rows }) => ({ command, rowCount, rows })

const calls = {
  async copy(client) {
    const stream = client.query(copyFrom('COPY child FROM STDIN (FORMAT csv)'))
    await pipeline(fs.createReadStream(path), stream)
    return stream.rowCount
  },
  async values(client) {
    const tuples = rows.map((_, i) => `($${3 * i + 1}, $${3 * i + 2}, $${3 * i + 3})`)
    return summary(await client.query(`${insert}VALUES ${tuples.join(', ')} RETURNING id`, rows.flat()))
  },
  async unnest(client) {
    const columns = [0, 1, 2].map((column) => rows.map((row) => row[column]))
    return summary(await client.query(`${insert}SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::text[])`, columns))
  },
  async loop(client) {
    await client.query('BEGIN')
    for (const row of rows) await client.query(`${insert}VALUES ($1, $2, $3)`, row)
    return summary(await client.query('COMMIT'))
  },
}

async function main() {
  const client = new Client()
  await client.connect()
  try {
    console.log(JSON.stringify(await calls[call](client)))
  } catch (error) {
    if (!(error instanceof DatabaseError)) throw error
    const { code, severity, message, detail, hint, where, schema, table, constraint } = error
    console.log(JSON.stringify({ code, severity, message, detail, hint, where, schema, table, constraint }))
    process.exitCode = 1
  } finally {
    await client.end()
  }
}

main()
