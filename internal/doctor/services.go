package doctor

import (
	"strings"

	"pgsluice/internal/catalog"
)

// managedService is a provider that gives out no superuser. The zero value is any other server.
type managedService struct{ role, way string }

const byReplication = "a role with REPLICATION reportedly may switch: ALTER ROLE {role} REPLICATION; it can then also stream every change."

const onAiven = "On Aiven and DigitalOcean, run CREATE EXTENSION aiven_extras, and load as a role that may call " + catalog.AivenSwitch + "."

// managedServices are known by a role that each installs. docs/managed-services.md has the sources.
var managedServices = []managedService{
	{"rds_superuser", "On Amazon RDS, a member of rds_superuser reportedly may switch: GRANT rds_superuser TO {role}; it can then do far more than load."},
	{"cloudsqlsuperuser", "On Cloud SQL, " + byReplication},
	{"azure_pg_admin", "On Azure, " + byReplication},
	{"supabase_admin", "On Supabase, load as the role postgres, which may switch."},
	{"avnadmin", onAiven},
	{"doadmin", onAiven},
	{"neon_superuser", "On Neon, reportedly no role may switch."},
}

func findService(q catalog.Querier) (managedService, error) {
	for _, service := range managedServices {
		rows, err := q.Query("SELECT pg_catalog.to_regrole(" + catalog.Literal(service.role) + ") IS NOT NULL")
		if err != nil || string(rows[0][0]) == "t" {
			return service, err
		}
	}
	return managedService{}, nil
}

// advice says how else the role may come to switch, and why the usual statement may be refused.
func (s managedService) advice(role string) (alternative, doubt string) {
	const otherwise = " Failing that, loads run at their usual speed, and tracing and upsert routing still work."
	if s.role == "" {
		return "Without a superuser, run doctor as your provider's administrative role, which may be allowed to switch." + otherwise, ""
	}
	return strings.ReplaceAll(s.way, "{role}", role) + otherwise, "This takes a superuser, which the service does not give out. It may refuse it, so it is left for you to try."
}
