# Loads a CSV file into the table child, or deletes parents, with Rails's Active Record: ruby load.rb CALL FILE.
# The PG* variables name the server. Prints what it returned, or the fields of the server's error.
require "active_record"
require "csv"

call, path = ARGV
rows = CSV.read(path).map { |id, parent, note| { id: id.to_i, parent_id: parent&.to_i, note: note } }

ActiveRecord::Base.establish_connection(adapter: "postgresql", database: ENV.fetch("PGDATABASE"))

class Child < ActiveRecord::Base
  self.table_name = "child"
end

class Parent < ActiveRecord::Base
  self.table_name = "parent"
end

begin
  doomed = Parent.where(id: ..20_000)
  if call == "delete_all"
    p doomed.delete_all
  elsif call == "in_batches"
    p doomed.in_batches(of: 100).delete_all
  elsif call == "destroy_all"
    p doomed.destroy_all.size
  elsif call == "create!"
    p Child.transaction { Child.create!(rows).map(&:id) }
  else
    p Child.public_send(call, rows).rows
  end
rescue ActiveRecord::InvalidForeignKey => error
  fields = %w[SQLSTATE SEVERITY MESSAGE_PRIMARY MESSAGE_DETAIL MESSAGE_HINT CONTEXT SCHEMA_NAME TABLE_NAME CONSTRAINT_NAME]
  p fields.map { |field| error.cause.result.error_field(PG.const_get("PG_DIAG_#{field}")) }
  exit 1
end
