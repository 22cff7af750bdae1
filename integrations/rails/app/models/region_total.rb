# frozen_string_literal: true

# A row of the summary.
class RegionTotal < ActiveRecord::Base
  scope :fresh, -> { from('region_totals_now AS region_totals') }

  def self.refresh
    connection.execute "SELECT summaryctl.refresh('region_totals')"
    connection.clear_query_cache
  end
end
