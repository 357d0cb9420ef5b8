// Loads a CSV file into the table child, or deletes parents, with Prisma: node prisma.js CALL FILE.
// The PG* variables name the server. Prints what Prisma returned, or the
// fields of the server's error.
const fs = require('node:fs')
const { PrismaPg } = require('@prisma/adapter-pg')
const { Prisma, PrismaClient } = require('generated-client')

const [call, path] = process.argv.slice(2)
const data = fs.readFileSync(path, 'utf8').trimEnd().split('\n').map((line) => {
  const [id, parent, note] = line.split(',')
  return { id: BigInt(id), parent_id: parent ? BigInt(parent) : null, note }
})
const show = (value) => console.log(JSON.stringify(value, (_, v) => (typeof v === 'bigint' ? String(v) : v)))

const calls = {
  createMany: (prisma) => prisma.child.createMany({ data }),
  skipDuplicates: (prisma) => prisma.child.createMany({ data, skipDuplicates: true }),
  createManyAndReturn: (prisma) => prisma.child.createManyAndReturn({ data }),
  deleteMany: (prisma) => prisma.parent.deleteMany({ where: { id: { lte: 20000 } } }),
  create: (prisma) => prisma.$transaction(data.map((row) => prisma.child.create({ data: row })), { timeout: 60000, maxWait: 60000 }),
}

// Prisma drops the error's detail, so it is taken from the connection underneath.
function onConnect(client) {
  client.connection.on('errorMessage', ({ code, severity, message, detail, hint, where, schema, table, constraint }) =>
    show({ code, severity, message, detail, hint, where, schema, table, constraint }))
}

async function main() {
  const prisma = new PrismaClient({ adapter: new PrismaPg({ onConnect }) })
  try {
    show(await calls[call](prisma))
  } catch (error) {
    if (!(error instanceof Prisma.PrismaClientKnownRequestError)) throw error
    show({ code: error.code, meta: error.meta })
    process.exitCode = 1
  } finally {
    await prisma.$disconnect()
  }
}

main()
